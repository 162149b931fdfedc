use firebox_core::{Host, Persist, Value};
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
