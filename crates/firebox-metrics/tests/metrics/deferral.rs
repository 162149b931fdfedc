use firebox_core::{Host, HostTensor, Persist, Value};
use firebox_metrics::*;

use crate::device::Device;
use crate::{labels, random};

type Batch = (HostTensor, HostTensor);

/// Requires that ten updates cost one read of at most `elements` each, and that reading after every
/// update instead changes no bit.
fn check_reduced(metric: impl Metric, elements: usize, batch: impl Fn(&Host) -> Batch) {
    let (device, host) = (Device::default(), Host::new());
    let mut lazy = Meter::new(device.clone(), metric.clone()).unwrap();
    let mut eager = Meter::new(Device::default(), metric).unwrap();
    for _ in 0..10 {
        let batch = batch(&host);
        lazy.update(batch.clone()).unwrap();
        eager.update(batch).unwrap();
        eager.flush().unwrap();
    }
    assert!(device.reads().is_empty(), "{lazy:?}");
    assert_eq!(lazy.compute().unwrap(), eager.compute().unwrap(), "{lazy:?}");
    assert!(matches!(device.reads()[..], [read] if read <= 10 * elements), "{lazy:?} {device:?}");
}

#[test]
fn scores_and_images_stay_on_the_device() {
    let scores = |host: &Host| (random(host, &[8, 100]), labels(host, &[8], 100));
    check_reduced(Accuracy::new(), 17, scores);
    check_reduced(TopKAccuracy::new(5), 17, scores);
    check_reduced(FBeta::new(), 17, scores);
    check_reduced(ConfusionMatrix::new(), 17, scores);
    check_reduced(CalibrationError::new(), 33, scores);
    check_reduced(RunningAverage::of(Mcc::new()), 17, scores);
    check_reduced(Precision::new().zip(Recall::new(), f64::min), 34, scores);

    let tokens = |host: &Host| (random(host, &[2, 4, 100]), labels(host, &[2, 4], 100));
    check_reduced(Perplexity::new(), 16, tokens);
    check_reduced(Accuracy::new().task(Task::default().classes_last()), 17, tokens);

    let images = |host: &Host| (random(host, &[2, 3, 8, 8]), random(host, &[2, 3, 8, 8]));
    check_reduced(Rmse::new(), 2, images);
    check_reduced(Psnr::new(1.0), 2, images);
}

#[test]
fn the_queue_is_bounded_in_batches_and_in_bytes() {
    let device = Device::default();
    let mut mean = Meter::new(device.clone(), Mean::new()).unwrap();
    (0..600).for_each(|_| mean.update((1.0f32, 32usize)).unwrap());
    assert_eq!(device.reads(), [256, 256]);

    let device = Device::default();
    let mut ignored = Meter::new(device.clone(), MeanOf::new("none", |_| Ok(Vec::new()))).unwrap();
    let large = HostTensor::vector(vec![0u8; 6 << 20]);
    (0..4).for_each(|_| ignored.update(large.clone()).unwrap());
    assert_eq!(device.reads(), [18 << 20]);
}

#[test]
fn a_bad_batch_in_the_queue_costs_only_itself() {
    let mut accuracy = Meter::new(Device::default(), Accuracy::new().task(Task::binary())).unwrap();
    for targets in [vec![1, 1], vec![1, 7], vec![1, 0], vec![1, 1]] {
        accuracy.update((vec![0.9f32, 0.9], targets)).unwrap();
    }
    let error = accuracy.compute().unwrap_err();
    assert_eq!(
        error.to_string(),
        "2 update(s) before the latest: accuracy: element 1 of the targets is 7, not in 0..2"
    );
    assert_eq!(error.find::<MetricError>().unwrap().metric(), Some("accuracy"));
    assert_eq!(accuracy.compute().unwrap(), Value::Scalar(5.0 / 6.0));
}

#[test]
fn a_failed_read_loses_no_batch() {
    let device = Device::default();
    let mut mean = Meter::new(device.clone(), Mean::new()).unwrap();
    mean.update(3.0).unwrap();
    device.set_lost(true);
    assert_eq!(mean.compute().unwrap_err().to_string(), "mean: the device is lost");
    device.set_lost(false);
    assert_eq!(mean.compute().unwrap(), Value::Scalar(3.0));
}

#[test]
fn waiting_batches_are_saved_merged_and_reset() {
    let new = || Meter::new(Device::default(), Mean::new()).unwrap();
    let (mut first, mut second) = (new(), new());
    first.update(2.0).unwrap();
    second.update(100.0).unwrap();
    second.load(&first.save().unwrap()).unwrap();
    second.update(8.0).unwrap();
    second.merge(&first).unwrap();
    assert_eq!(second.compute().unwrap(), Value::Scalar(4.0));

    first.reset();
    assert_eq!(ErrorKind::of(&first.compute().unwrap_err()), Some(ErrorKind::Empty));
}

#[test]
fn a_batch_from_main_memory_does_not_jump_the_queue() {
    let mut average = Meter::new(Device::default(), RunningAverage::new().alpha(0.75)).unwrap();
    average.update(8.0).unwrap();
    average.update(Input::host(4.0)).unwrap();
    assert_eq!(average.compute().unwrap(), Value::Scalar(7.0));
}

#[test]
fn labels_may_be_floats_or_in_main_memory() {
    let scores = HostTensor::new([2, 3], vec![0.1f32, 0.5, 0.4, 0.6, 0.3, 0.1]).unwrap();
    let mut top = Meter::new(Device::default(), TopKAccuracy::new(2)).unwrap();
    top.update((scores.clone(), vec![2.0f32, 2.0])).unwrap();
    top.update((scores, Input::host(vec![1u8, 1]))).unwrap();
    assert_eq!(top.compute().unwrap(), Value::Scalar(0.75));
}
