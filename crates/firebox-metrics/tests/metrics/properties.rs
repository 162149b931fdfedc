//! What holds for every metric of the [list](crate::list).

use firebox_core::{DType, HostTensor, Record, Result, Value};
use firebox_metrics::{ErrorKind, Input};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::device::Device;
use crate::list::{Entry, metrics};
use crate::samples::batch;

/// The seeds of the samples of each batch. Some batches are empty.
fn batches() -> impl Strategy<Value = Vec<Vec<u64>>> {
    vec(vec(any::<u64>(), 0..6), 0..8)
}

fn slices(batches: &[Vec<u64>]) -> impl Iterator<Item = &[u64]> {
    batches.iter().map(Vec::as_slice)
}

/// All but the running average, which is defined by its batches.
fn free_of_batching() -> impl Iterator<Item = Entry> {
    metrics().into_iter().filter(|entry| entry.type_name != "RunningAverage")
}

pub(crate) fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Scalar(number) => vec![*number],
        Value::Vector(numbers) => numbers.clone(),
        table => table.as_rows().unwrap().concat(),
    }
}

pub(crate) fn are_close(left: &[f64], right: &[f64], tolerance: f64) -> bool {
    let is_close = |(x, y): (&f64, &f64)| {
        x == y
            || x.is_nan() && y.is_nan()
            || (x - y).abs() <= tolerance * x.abs().min(y.abs()).max(1.0)
    };
    left.len() == right.len() && left.iter().zip(right).all(is_close)
}

/// Requires the same value, or none for the same reason.
#[track_caller]
fn check_same(entry: &Entry, got: Result<Value>, expected: Result<Value>, tolerance: f64) {
    let is_same = match (&got, &expected) {
        (Ok(got), Ok(expected)) => are_close(&numbers(got), &numbers(expected), tolerance),
        (Err(got), Err(expected)) => {
            ErrorKind::of(got) == ErrorKind::of(expected)
                && ErrorKind::of(got).is_some_and(ErrorKind::is_missing_value)
        }
        _ => false,
    };
    assert!(is_same, "{}: got {got:?}, expected {expected:?}", entry.type_name);
}

fn at_once(entry: &Entry, batches: &[Vec<u64>]) -> Result<Value> {
    entry.after(Device::cpu(), [batches.concat().as_slice()]).compute()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn batching_changes_no_value(batches in batches()) {
        for entry in free_of_batching() {
            for device in [Device::cpu(), Device::default()] {
                let cut = entry.after(device, slices(&batches)).compute();
                check_same(&entry, cut, at_once(&entry, &batches), 1e-10);
            }
        }
    }

    #[test]
    fn merging_changes_no_value(batches in batches(), owners in vec(0..4usize, 8)) {
        for entry in free_of_batching() {
            let share = |rank| slices(&batches).zip(&owners).filter(move |pair| *pair.1 == rank);
            let saved = |rank| entry.after(Device::cpu(), share(rank).map(|pair| pair.0)).save();
            let records = [0, 1, 2, 3].map(|rank| saved(rank).unwrap());
            let mut merged = entry.on(Device::cpu());
            merged.load_from_ranks(&records.each_ref(), 0).unwrap();
            check_same(&entry, merged.compute(), at_once(&entry, &batches), 1e-10);
        }
    }

    #[test]
    fn resuming_changes_no_bit(batches in batches(), stop in 0..8usize) {
        let (before, after) = batches.split_at(stop.min(batches.len()));
        for entry in metrics() {
            let saved = entry.after(Device::default(), slices(before)).save().unwrap();
            // It has totals of its own, which the load must replace.
            let mut resumed = entry.after(Device::default(), slices(after));
            resumed.load(&Record::from_bytes(&saved.to_bytes().unwrap()).unwrap()).unwrap();
            after.iter().for_each(|seeds| resumed.update(batch(entry.kind, seeds)).unwrap());
            let mut unbroken = entry.after(Device::default(), slices(&batches));
            prop_assert_eq!(resumed.save().unwrap(), unbroken.save().unwrap());
            check_same(&entry, resumed.compute(), unbroken.compute(), 0.0);
        }
    }
}

#[test]
fn the_samples_of_the_list_give_each_metric_a_value_and_a_reset_takes_it() {
    for entry in metrics() {
        let mut meter = entry.after(Device::cpu(), [Vec::from_iter(0..12).as_slice()]);
        assert!(meter.compute().is_ok(), "{}: {:?}", entry.type_name, meter.compute());
        meter.reset();
        assert_eq!(ErrorKind::of(&meter.compute().unwrap_err()), Some(ErrorKind::Empty));
    }
}

#[test]
fn totals_grow_with_the_samples_only_where_the_list_says() {
    for entry in metrics() {
        let [small, large] = [40, 400].map(|samples| {
            let meter = entry.after(Device::cpu(), [Vec::from_iter(0..samples).as_slice()]);
            meter.save().unwrap().to_bytes().unwrap().len()
        });
        assert_eq!(large > 2 * small, entry.grows, "{}: {small}, then {large}", entry.type_name);
    }
}

fn odd_parts() -> Vec<Input> {
    let shapes: [&[usize]; 12] = [
        &[],
        &[0],
        &[1],
        &[2],
        &[0, 2],
        &[2, 0],
        &[2, 1],
        &[2, 2],
        &[2, 3],
        &[2, 2, 0],
        &[1, 0, 2, 2],
        &[1, 1, 2, 2],
    ];
    let mut parts =
        vec![Input::default(), Input::new(vec!["a"]), Input::new(vec![Vec::<&str>::new()])];
    for shape in shapes {
        for (dtype, value) in
            [(DType::F32, 1.0), (DType::BF16, f64::NAN), (DType::I64, 1.0), (DType::Bool, 1.0)]
        {
            let values = vec![value; shape.iter().product()];
            parts.push(Input::new(HostTensor::from_f64s(dtype, shape, &values).unwrap()));
        }
    }
    parts
}

/// Each also comes with groups, if the metric takes three inputs.
fn odd_batches(entry: &Entry) -> Vec<Input> {
    let (parts, has_groups) = (odd_parts(), batch(entry.kind, &[]).part_count() == 3);
    let pairs = parts.iter().flat_map(|x| parts.iter().map(move |y| x.clone().with(y.clone())));
    pairs.map(|pair| if has_groups { pair.with(vec![0, 1]) } else { pair }).collect()
}

#[test]
fn no_shape_or_type_causes_a_panic_or_an_untyped_error() {
    for entry in metrics() {
        let mut meters = [Device::cpu(), Device::default()].map(|device| entry.on(device));
        for batch in odd_batches(&entry) {
            let [on_cpu, deferred] = meters.each_mut().map(|meter| {
                meter.reset();
                let error = meter.update(batch.clone()).and_then(|()| meter.compute()).err();
                error.map(|error| {
                    ErrorKind::of(&error).unwrap_or_else(|| panic!("{error}: {batch:?}"))
                })
            });
            assert_eq!(on_cpu, deferred, "{} {batch:?}", entry.type_name);
        }
    }
}

#[test]
fn a_refused_batch_changes_no_total() {
    for entry in metrics() {
        let mut meter = entry.after(Device::cpu(), [[1, 2, 3].as_slice()]);
        let mut refusing = entry.on(Device::cpu());
        let before = meter.save().unwrap();
        refusing.load(&before).unwrap();
        for batch in odd_batches(&entry) {
            match meter.update(batch.clone()) {
                Ok(()) => meter.load(&before).unwrap(),
                Err(_) => assert!(refusing.update(batch).is_err()),
            }
        }
        assert_eq!(refusing.save().unwrap(), before, "{}", entry.type_name);
    }
}
