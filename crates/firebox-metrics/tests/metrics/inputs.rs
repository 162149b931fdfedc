use firebox_core::{DType, Host, HostTensor, Result, Value};
use firebox_metrics::*;

use crate::value_of;

fn tensor<const RANK: usize>(shape: [usize; RANK], values: &[f64]) -> HostTensor {
    HostTensor::from_f64s(DType::F32, shape, values).unwrap()
}

#[track_caller]
fn check_refused(result: Result<Value>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert_eq!((ErrorKind::of(&error), error.to_string().as_str()), (Some(kind), message));
}

#[test]
fn errors_name_the_metric_and_the_shapes_or_value() {
    let scores = tensor([2, 2], &[0.25, 0.75, -0.5, 0.5]);
    check_refused(
        value_of(Recall::new(), (scores.clone(), vec![0, 1, 1])),
        ErrorKind::ShapeMismatch,
        "recall: scores of shape [2, 2] with classes on axis 1 do not fit targets of shape [3]",
    );
    check_refused(
        value_of(Accuracy::new(), (vec![0.5], vec![1])),
        ErrorKind::ShapeMismatch,
        "accuracy: scores and targets of one shape, [1], need `Task::binary()` or \
         `Task::multilabel(..)`",
    );
    check_refused(
        value_of(Accuracy::new(), (scores.clone(), vec![0.0, 0.5])),
        ErrorKind::LabelOutOfRange,
        "accuracy: element 1 of the targets is 0.5, not in 0..2",
    );
    check_refused(
        value_of(Accuracy::new(), (scores.clone(), vec![0, 1i64 << 32])),
        ErrorKind::LabelOutOfRange,
        "accuracy: element 1 of the targets is 4294967296, not in 0..2",
    );
    check_refused(
        value_of(CalibrationError::new(), (scores.clone(), vec![0, 1])),
        ErrorKind::ValueOutOfRange,
        "calibration_error: -0.5 is not a probability",
    );
    check_refused(
        value_of(TopKAccuracy::new(3), (scores, vec![0, 1])),
        ErrorKind::InvalidParam,
        "top_k_accuracy: `k` is 3, but the scores have 2 classes",
    );
    check_refused(
        value_of(Mse::new(), (vec![0.0, 1.0], vec![0.0, f64::NEG_INFINITY])),
        ErrorKind::NonFinite,
        "mse: element 1 of the targets is -inf",
    );
    check_refused(
        value_of(Mean::new(), (vec![1.0, 2.0], 2usize)),
        ErrorKind::ShapeMismatch,
        "mean: values of shape [2] do not fit weights of shape []",
    );
    check_refused(
        value_of(ConfusionMatrix::new().task(Task::multiclass(1 << 20)), (vec![0], vec![0])),
        ErrorKind::InvalidParam,
        "confusion_matrix: `classes` must be at most 8192, not 1048576",
    );
}

#[test]
fn only_accuracy_takes_labels_without_a_number_of_classes() {
    let batch = (vec![3, 900], vec![3, 1]);
    assert_eq!(value_of(Accuracy::new(), batch.clone()).unwrap(), Value::Scalar(0.5));
    assert!(value_of(Dice::new(), batch).unwrap_err().to_string().contains("Task::multiclass"));
}

#[test]
fn a_change_in_the_number_of_classes_is_refused() {
    let mut f1 = Meter::new(Host::new(), FBeta::new()).unwrap();
    f1.update((tensor([1, 2], &[0.0, 1.0]), vec![1])).unwrap();
    let error = f1.update((tensor([1, 3], &[0.0, 1.0, 2.0]), vec![1])).unwrap_err();
    assert_eq!(error.to_string(), "fbeta: found 3 classes after samples of 2");
    assert_eq!(f1.compute().unwrap(), Value::Scalar(1.0));
}

#[test]
fn an_ignored_label_may_be_predicted_only_where_it_is_the_target() {
    let iou = Iou::new().task(Task::multiclass(2).ignore_index(255));
    assert_eq!(value_of(iou.clone(), (vec![255, 1], vec![255, 1])).unwrap(), Value::Scalar(1.0));
    check_refused(
        value_of(iou, (vec![255, 255], vec![255, 1])),
        ErrorKind::LabelOutOfRange,
        "iou: element 1 of the predictions is 255, not in 0..2",
    );
}

#[test]
fn ignored_labels_do_not_spoil_a_multilabel_row() {
    let accuracy = Accuracy::new().task(Task::multilabel(2).ignore_index(-1));
    let scores = tensor([3, 2], &[1.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    let targets = tensor([3, 2], &[1.0, -1.0, 1.0, 0.0, -1.0, -1.0]);
    assert_eq!(value_of(accuracy, (scores, targets)).unwrap(), Value::Scalar(0.5));
}

#[test]
fn curves_follow_the_class_axis_and_can_be_pooled() {
    let targets = HostTensor::new([1, 3], vec![0, 1, 1]).unwrap();
    let first = tensor([1, 2, 3], &[0.5, 0.25, 0.75, 0.5, 0.75, 0.625]);
    let last = tensor([1, 3, 2], &[0.5, 0.5, 0.25, 0.75, 0.75, 0.625]);
    for (scores, task) in [(first, Task::default()), (last, Task::default().classes_last())] {
        let auc = |average| {
            value_of(RocAuc::new().task(task).average(average), (scores.clone(), targets.clone()))
        };
        assert_eq!(auc(Average::PerClass).unwrap(), Value::Vector(vec![0.5, 1.0]));
        assert_eq!(auc(Average::Micro).unwrap(), Value::Scalar(6.0 / 9.0));
    }
}

#[test]
fn the_two_zeros_tie() {
    let auc = value_of(RocAuc::new().task(Task::binary()), (vec![0.0, -0.0], vec![1, 0]));
    assert_eq!(auc.unwrap(), Value::Scalar(0.5));
    let mrr = value_of(Mrr::new(), (tensor([1, 2], &[-0.0, 0.0]), tensor([1, 2], &[1.0, 0.0])));
    assert_eq!(mrr.unwrap(), Value::Scalar(1.0));
}

#[test]
fn sums_do_not_drop_small_terms() {
    let mean = value_of(Mean::new(), vec![1e100, 3.0, 1.0, -1e100]);
    assert_eq!(mean.unwrap(), Value::Scalar(1.0));
}
