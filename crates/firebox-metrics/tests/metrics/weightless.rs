//! What has no weight has no effect, and an ignored class is in no macro average.

use firebox_core::{Backend, DType, Host, HostTensor, Persist, Value};
use firebox_metrics::*;

use crate::device::Device;
use crate::value_of;

type Batch = (HostTensor, HostTensor);

const NOT_FINITE: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

fn floats<const RANK: usize>(shape: [usize; RANK], values: &[f64]) -> HostTensor {
    HostTensor::from_f64s(DType::F32, shape, values).unwrap()
}

/// The value or kind of error with a rank for each batch, and one more that has none.
fn merged_on(
    backend: impl Backend<Tensor = HostTensor>,
    metric: &impl Metric,
    batches: &[Batch],
) -> Result<Value, Option<ErrorKind>> {
    let new = || Meter::new(backend.clone(), metric.clone()).unwrap();
    let merged = || {
        let mut records = vec![new().save()?];
        for batch in batches {
            let mut rank = new();
            rank.update(batch.clone())?;
            records.push(rank.save()?);
        }
        let mut all = new();
        all.load_from_ranks(&Vec::from_iter(&records), 0)?;
        all.compute()
    };
    merged().map_err(|error| ErrorKind::of(&error))
}

/// What the batches give, which must be the same at once on the host and deferred on a device.
#[track_caller]
fn outcome(metric: &impl Metric, batches: &[Batch]) -> Result<Value, Option<ErrorKind>> {
    let on_host = merged_on(Host::new(), metric, batches);
    assert_eq!(on_host, merged_on(Device::default(), metric, batches), "{}", metric.name());
    on_host
}

#[test]
fn a_value_of_no_weight_is_in_no_mean() {
    for odd in NOT_FINITE {
        let together = [(vec![2.0, odd].into(), vec![3.0, 0.0].into())];
        let apart = [(2.0.into(), 3.0.into()), (odd.into(), 0u64.into())];
        let masked = [(vec![odd, 2.0].into(), vec![false, true].into())];
        for batches in [&together[..], &apart, &masked] {
            assert_eq!(outcome(&Mean::new(), batches), Ok(2.0.into()));
            assert_eq!(outcome(&RunningAverage::new(), batches), Ok(2.0.into()));
        }
        assert_eq!(outcome(&Mean::new(), &apart[1..]), Err(Some(ErrorKind::Undefined)));
    }
}

#[test]
fn a_running_average_that_gives_new_values_no_weight_keeps_its_first() {
    for odd in NOT_FINITE {
        let mut average = Meter::new(Host::new(), RunningAverage::new().alpha(1.0)).unwrap();
        average.update(2.0).unwrap();
        average.update(odd).unwrap();
        assert_eq!(average.compute().unwrap(), Value::Scalar(2.0));
    }
}

/// `batch(x, target)` has `x` among the predictions of a position with that target. It must count
/// for nothing where that is 9, and be refused where it is 1.
#[track_caller]
fn check_ignored(metric: impl Metric, odds: &[f64], batch: impl Fn(f64, i32) -> Batch) {
    let clean = outcome(&metric, &[batch(0.0, 9)]).unwrap();
    for &odd in odds {
        assert_eq!(outcome(&metric, &[batch(odd, 9)]), Ok(clean.clone()), "{}", metric.name());
        assert!(outcome(&metric, &[batch(odd, 1)]).is_err(), "{} took {odd}", metric.name());
    }
}

fn check_ignored_by_all(task: Task, odds: &[f64], batch: impl Fn(f64, i32) -> Batch + Copy) {
    let task = task.ignore_index(9);
    check_ignored(Accuracy::new().task(task), odds, batch);
    check_ignored(FBeta::new().task(task), odds, batch);
    check_ignored(RocAuc::new().task(task), odds, batch);
    check_ignored(AveragePrecision::new().task(task), odds, batch);
}

#[test]
fn class_scores_at_an_ignored_position_are_not_looked_at() {
    let targets = |target| HostTensor::new([1, 3], vec![0, target, 1]).unwrap();
    let rows = |x| [0.75, 0.25, 0.5, x, 0.375, 0.625];
    let flat = |x, target| (floats([3, 2], &rows(x)), vec![0, target, 1].into());
    let last = |x, target| (floats([1, 3, 2], &rows(x)), targets(target));
    let first =
        |x, target| (floats([1, 2, 3], &[0.75, 0.5, 0.375, 0.25, x, 0.625]), targets(target));
    let layouts: [(_, &dyn Fn(f64, i32) -> Batch); 3] = [
        (Task::default(), &flat),
        (Task::default().classes_last(), &last),
        (Task::multiclass(2), &first),
    ];
    for (task, batch) in layouts {
        check_ignored_by_all(task, &NOT_FINITE, batch);
        let task = task.ignore_index(9);
        check_ignored(TopKAccuracy::new(1).task(task), &NOT_FINITE, batch);
        check_ignored(ConfusionMatrix::new().task(task), &NOT_FINITE, batch);
        check_ignored(CalibrationError::new().task(task), &[f64::NAN, 7.0, -1.0], batch);
    }
}

#[test]
fn logits_of_padding_are_not_looked_at() {
    let batch = |x, target| (floats([2, 2], &[0.0, 1.0, x, x]), vec![0, target].into());
    check_ignored(Perplexity::new().ignore_index(9), &NOT_FINITE, batch);
}

#[test]
fn binary_scores_at_an_ignored_position_are_not_looked_at() {
    let binary = |x, target| (floats([3], &[0.25, x, 0.75]), vec![0, target, 1].into());
    check_ignored_by_all(Task::binary(), &NOT_FINITE, binary);
    let calibration = CalibrationError::new().task(Task::binary().ignore_index(9));
    check_ignored(calibration, &[f64::NAN, 7.0], binary);
    check_ignored_by_all(Task::multilabel(2), &NOT_FINITE, |x, target| {
        let targets = HostTensor::new([3, 2], vec![0, 1, 1, target, 1, 0]).unwrap();
        (floats([3, 2], &[0.25, 0.75, 0.625, x, 0.375, 0.125]), targets)
    });
}

#[test]
fn a_label_predicted_at_an_ignored_position_is_not_looked_at() {
    let batch = |x: f64, target| (vec![0, x as i64].into(), vec![0, target].into());
    check_ignored(Iou::new().task(Task::multiclass(2).ignore_index(9)), &[-1.0, 5.0, 9.0], batch);
}

#[test]
fn a_batch_of_only_padding_or_of_nothing_changes_nothing() {
    let real = (floats([2, 2], &[0.75, 0.25, 0.375, 0.625]), HostTensor::from(vec![0, 1]));
    let padding = (floats([1, 2], &[f64::NAN; 2]), vec![9].into());
    let nothing = (floats([0, 2], &[]), Vec::<i32>::new().into());
    let batches = [real, padding, nothing];
    fn check(metric: impl Metric, batches: &[Batch]) {
        assert_eq!(outcome(&metric, batches), Ok(outcome(&metric, &batches[..1]).unwrap()));
        assert_eq!(outcome(&metric, &batches[1..]), Err(Some(ErrorKind::Empty)));
    }
    let task = Task::default().ignore_index(9);
    check(Mcc::new().task(task), &batches);
    check(CohenKappa::new().task(task), &batches);
    check(RocAuc::new().task(task), &batches);
    check(CalibrationError::new().task(task), &batches);
    check(Perplexity::new().ignore_index(9), &batches);
    check(RunningAverage::of(Accuracy::new().task(task)), &batches);
}

#[test]
fn an_ignored_class_is_in_no_macro_average_of_decisions() {
    let batch = || (vec![0, 1, 0, 2], vec![0, 1, 1, 2]);
    let task = Task::multiclass(3).ignore_index(0);
    assert_eq!(value_of(Recall::new().task(task), batch()).unwrap(), 0.75.into());
    assert_eq!(value_of(Iou::new().task(task), batch()).unwrap(), 0.75.into());
    assert_eq!(value_of(Precision::new().task(task), batch()).unwrap(), 1.0.into());
    let f1 = Value::from((2.0 / 3.0 + 1.0) / 2.0);
    assert_eq!(value_of(FBeta::new().task(task), batch()).unwrap(), f1);
    assert_eq!(value_of(Dice::new().task(task), batch()).unwrap(), f1);
    let each = Recall::new().task(task).average(Average::PerClass);
    assert_eq!(value_of(each, batch()).unwrap(), vec![0.0, 0.5, 1.0].into());

    let binary = Recall::new().task(Task::binary().ignore_index(0)).average(Average::Macro);
    assert_eq!(value_of(binary, (vec![0, 0, 1], vec![0, 1, 1])).unwrap(), 0.5.into());
}

#[test]
fn an_ignored_class_is_in_no_macro_average_of_curves() {
    let scores = floats([3, 3], &[0.8, 0.1, 0.1, 0.1, 0.6, 0.3, 0.2, 0.7, 0.4]);
    let batch = || (scores.clone(), vec![0, 1, 2]);
    let task = Task::default().ignore_index(0);
    assert_eq!(value_of(RocAuc::new().task(task), batch()).unwrap(), 0.5.into());
    assert_eq!(value_of(AveragePrecision::new().task(task), batch()).unwrap(), 0.75.into());
}

#[test]
fn the_ignored_target_of_a_multilabel_task_is_not_the_index_of_a_label() {
    let task = Task::multilabel(2).ignore_index(0);
    let batch = (floats([1, 2], &[0.0, 1.0]), floats([1, 2], &[1.0, 1.0]));
    assert_eq!(value_of(Recall::new().task(task), batch).unwrap(), 0.5.into());
}
