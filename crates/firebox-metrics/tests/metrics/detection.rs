//! How boxes get to the metric. The recorded cases check its values.

use firebox_core::{Host, HostTensor, Value};
use firebox_metrics::*;

use crate::device::Device;
use crate::value_of;

const BOX: [f32; 4] = [0.0, 0.0, 10.0, 10.0];
const ELSEWHERE: [f32; 4] = [50.0, 50.0, 60.0, 60.0];

fn found(corners: [f32; 4]) -> Detections {
    Detections::new(vec![corners], vec![0], vec![0.5])
}

fn truth(id: u64) -> GroundTruth {
    GroundTruth::new(id, vec![BOX], vec![0])
}

#[test]
fn images_may_have_any_number_of_boxes_and_all_are_read_in_one_round_trip() {
    let device = Device::default();
    let mut recall = Meter::new(device.clone(), DetectionMap::new(1).element(8)).unwrap();
    let boxes = HostTensor::new([2, 4], [BOX, ELSEWHERE].concat()).unwrap();
    let two = Detections::new(boxes, vec![0, 0], vec![0.5, 0.25]);
    recall.update((vec![two, Detections::none()], vec![truth(0), truth(1)])).unwrap();
    recall.update((vec![found(BOX)], vec![GroundTruth::none(2)])).unwrap();
    assert!(device.reads().is_empty());
    assert_eq!(recall.compute().unwrap(), Value::Scalar(0.5));
    assert_eq!(device.reads().len(), 1);
}

#[test]
fn bad_boxes_are_refused_with_their_image() {
    let refusal = |found: Detections, truth: GroundTruth| {
        let batch = (vec![Detections::none(), found], vec![GroundTruth::none(0), truth]);
        let error = value_of(DetectionMap::new(2), batch).unwrap_err();
        format!("{}: {error}", ErrorKind::of(&error).unwrap())
    };
    assert_eq!(
        refusal(found([5.0, 5.0, 2.0, 2.0]), truth(7)),
        "value_out_of_range: detection_map: the image with id 7: the detected box \
         [5.0, 5.0, 2.0, 2.0] has a negative side; a box is [x1, y1, x2, y2]"
    );
    assert_eq!(
        refusal(found(BOX), truth(7).crowd(vec![true, false])),
        "shape_mismatch: detection_map: image 1 of the batch: crowd flags of shape [2] do not fit \
         boxes of shape [1, 4]"
    );
    assert_eq!(
        refusal(found(BOX), GroundTruth::new(7, vec![BOX], vec![-1])),
        "label_out_of_range: detection_map: the image with id 7: element 0 of the true labels is -1, \
         not a whole number from 0 up"
    );
    assert!(refusal(found([f32::NAN; 4]), truth(7)).starts_with("non_finite"));
    assert!(
        refusal(Detections::new(BOX.to_vec(), vec![0], vec![0.5]), truth(7)).contains("[K, 4]")
    );
    for images in 0..5 {
        let swapped = (vec![truth(0); images + 1], vec![found(BOX); images + 1]);
        let error = value_of(DetectionMap::new(2), swapped).unwrap_err();
        assert_eq!(
            error.to_string(),
            "detection_map: expected (Vec<Detections>, Vec<GroundTruth>)"
        );
    }
}

#[test]
fn names_stay_with_the_numbers_that_stay_in_place() {
    let coco = DetectionMap::new(1);
    assert_eq!(coco.element_names()[1], "ap50");
    assert_eq!(coco.clone().map(|share| 100.0 * share).element_names().len(), 12);
    assert_eq!(coco.clone().zip(coco.clone(), f64::min).element_names().len(), 12);
    assert!(coco.element(1).element_names().is_empty());
}

#[test]
fn a_running_average_passes_over_a_size_that_a_batch_lacks() {
    let average = RunningAverage::of(DetectionMap::new(1)).alpha(0.75);
    let mut average = Meter::new(Host::new(), average).unwrap();
    let large = GroundTruth::new(1, vec![[0.0, 0.0, 99.0, 99.0]], vec![0]);
    average.update((vec![found(BOX)], vec![truth(0)])).unwrap();
    average.update((vec![found(BOX)], vec![large])).unwrap();
    let figures = format!("{}", average.compute().unwrap());
    assert!(figures.starts_with("[0.75, 0.75, 0.75, 1.0, NaN, 0.0,"), "{figures}");
}
