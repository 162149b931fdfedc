use firebox_core::{Host, HostTensor, Persist, Value};
use firebox_metrics::*;

use crate::{labels, random, value_of};

#[test]
fn f1_can_be_derived_from_precision_and_recall() {
    let host = Host::new();
    let batch = (random(&host, &[200, 3]), labels(&host, &[200], 3));
    let precision = Precision::new().average(Average::PerClass);
    let recall = Recall::new().average(Average::PerClass);
    let derived = precision.zip(recall, |p, r| 2.0 * p * r / (p + r)).element(1);

    let mut meter = Meter::new(host.clone(), derived.clone()).unwrap();
    meter.update(batch.clone()).unwrap();
    let mut restored = Meter::new(host, derived).unwrap();
    restored.load(&meter.save().unwrap()).unwrap();
    restored.merge(&meter).unwrap();

    let direct = value_of(FBeta::new().average(Average::PerClass).element(1), batch).unwrap();
    assert_eq!(format!("{:.12}", restored.compute().unwrap()), format!("{direct:.12}"));
}

#[test]
fn map_reaches_every_number() {
    let matrix = ConfusionMatrix::new().task(Task::binary()).map(|count| 10.0 * count);
    let value = value_of(matrix, (vec![1, 1, 0], vec![0, 1, 1])).unwrap();
    assert_eq!(value, Value::Matrix(vec![vec![0.0, 10.0], vec![10.0, 10.0]]));
}

#[test]
fn a_batch_that_one_side_refuses_is_counted_by_neither() {
    let both = Mae::new().zip(Accuracy::new().task(Task::binary()), |mae, _| mae);
    let mut both = Meter::new(Host::new(), both).unwrap();
    both.update((vec![0.75], vec![1])).unwrap();
    let error = both.update((vec![0.0], vec![9])).unwrap_err();
    assert!(error.to_string().starts_with("mae with accuracy: "), "{error}");
    assert_eq!(both.compute().unwrap(), Value::Scalar(0.25));
}

/// Scores for `classes` classes, of which the first wins.
fn first_of(classes: usize, target: i32) -> (HostTensor, Vec<i32>) {
    (HostTensor::new([1, classes], vec![0.0; classes]).unwrap(), vec![target])
}

#[test]
fn a_batch_that_fits_no_earlier_one_is_counted_by_neither_side() {
    fn check(both: impl Metric) {
        let new = || Meter::new(Host::new(), both.clone()).unwrap();
        let (mut updated, mut loaded, mut merged) = (new(), new(), new());
        updated.update(first_of(2, 0)).unwrap();
        loaded.load(&updated.save().unwrap()).unwrap();
        merged.merge(&updated).unwrap();
        for mut meter in [updated, loaded, merged] {
            let before = meter.save().unwrap();
            assert!(meter.update(first_of(3, 1)).is_err());
            assert_eq!(meter.save().unwrap(), before);
            meter.reset();
            meter.update(first_of(3, 1)).unwrap();
        }
    }
    check(Accuracy::new().zip(Recall::new(), f64::min));
    check(Recall::new().zip(Accuracy::new(), f64::min));
    check(Accuracy::new().zip(Accuracy::new().zip(Recall::new(), f64::min), f64::min));
    let recalls = RunningAverage::of(Recall::new().average(Average::PerClass));
    check(Accuracy::new().zip(recalls.element(0), f64::min));
}

#[test]
fn a_batch_that_the_left_side_refuses_does_not_bind_the_right() {
    let mut both =
        Meter::new(Host::new(), CalibrationError::new().zip(Recall::new(), f64::max)).unwrap();
    let no_probabilities = HostTensor::new([1, 3], vec![7.0; 3]).unwrap();
    assert!(both.update((no_probabilities, vec![0])).is_err());
    both.update(first_of(2, 0)).unwrap();
    assert_eq!(both.compute().unwrap(), Value::Scalar(1.0));
}

#[test]
fn a_state_that_fits_only_one_side_is_loaded_by_neither() {
    let mut other = Meter::new(Host::new(), Mae::new().zip(Rmse::new(), f64::min)).unwrap();
    other.update((1.0, 2.0)).unwrap();
    let mut both = Mae::new().zip(Mse::new(), f64::min);
    let before = both.save().unwrap();
    assert!(both.load(&other.save().unwrap()).is_err());
    assert_eq!(both.save().unwrap(), before);
}

#[test]
fn errors_of_a_users_metric_are_named_and_typed() {
    let gap = MeanOf::new("gap", |batch| Ok(batch.pairs()?.map(|(x, y)| x - y).collect()));
    let error = value_of(gap, (vec![f64::NAN], vec![0.0])).unwrap_err();
    assert_eq!(error.to_string(), "gap: element 0 of the predictions is NaN");
    assert_eq!(ErrorKind::of(&error), Some(ErrorKind::NonFinite));
}

#[test]
fn a_running_average_passes_over_batches_without_a_value() {
    let mut running =
        Meter::new(Host::new(), RunningAverage::of(Pearson::new()).alpha(0.75)).unwrap();
    for targets in [vec![1.0, 2.0], vec![5.0, 5.0], vec![2.0, 1.0]] {
        running.update((vec![1.0, 2.0], targets)).unwrap();
    }
    assert_eq!(running.compute().unwrap(), Value::Scalar(0.5));
}
