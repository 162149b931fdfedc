//! Each folder in `tests/fixtures` was written by the first firebox that had its format. Every later
//! version must read it, so it is never written again: a new format gets a new fixture beside it.

use firebox_checkpoint::{Goal, Saved, Summary, internal, read_weights_of};
use firebox_core::{DType, HostTensor, Record, Role};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn in_format_1() -> (Summary, Vec<Record>) {
    let every_type = DType::ALL[..15].iter().map(|&dtype| {
        let bytes: Vec<u8> = (0..2 * dtype.size()).map(|index| index as u8 % 2).collect();
        (format!("types.{dtype}"), HostTensor::from_bytes(dtype, [2], bytes).unwrap())
    });
    let weight = HostTensor::new([2, 3], vec![1f32, 2., 3., 4., 5., 6.]).unwrap();
    let model = Record::new()
        .with_tensors(every_type)
        .with_tensor("linear.weight", weight)
        .with_child("optimizer", Record::new().with_tensor("state", vec![9u8, 8, 7].into()))
        .shared();
    let state = |rank: u32| {
        let gradients = Record::new().with_tensor("linear.weight", (rank as f32).into());
        let user =
            Record::new().with_child("model", model.clone()).with_child("gradients", gradients);
        Record::new().with_child("user", user).with("best", &(rank, f64::INFINITY)).unwrap()
    };
    let mut summary = internal::summary(500, 3);
    summary.metrics = [("val/accuracy".into(), 0.975), ("gap".into(), f64::INFINITY)].into();
    summary.stopped = Some("finished".into());
    summary.score = Some(internal::score("val/accuracy", Goal::Maximize, 0.975, None));
    (summary, vec![state(0), state(1)])
}

#[test]
fn format_1_is_still_read() {
    let saved = Saved::best(FORMAT_1).unwrap();
    saved.verify().unwrap();
    assert_eq!((saved.format(), saved.ranks()), (1, 2));
    assert_eq!((saved.summary().clone(), saved.read().unwrap()), in_format_1());
    assert_eq!(saved.weights().unwrap()["linear.weight"].shape(), [2, 3]);
}

const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2");

/// A learner with a wide and a narrow average, beside a teacher, on two ranks.
fn in_format_2() -> (Summary, Vec<Record>) {
    let half = |value| HostTensor::from_f64s(DType::BF16, [1], &[value]).unwrap();
    let with = |role| Record::new().with_role(role);
    let optimizer = with(Role::Optimizer).with_tensor("moment", f32::INFINITY.into());
    let model = with(Role::Weight)
        .with_tensors([
            ("a".into(), 1f32.into()),
            ("b".into(), half(2.0)),
            ("n".into(), 7i64.into()),
        ])
        .with_role_of("b", Role::FrozenWeight)
        .with_role_of("n", Role::Buffer)
        .with_child("optimizer", optimizer);
    let average =
        with(Role::Average).with_tensor("a", 0.5f32.into()).with_tensor("b", vec![1.501f32].into());
    let state = |rank: u32| {
        let user = Record::new()
            .with_child("model", model.clone().shared())
            .with_child("average", average.clone().shared())
            .with_child("pending", with(Role::Gradient).with_tensor("a", (rank as f32).into()))
            .with_child("teacher", with(Role::Weight).with_tensor("w", 3f32.into()).shared());
        Record::new().with_child("user", user).with("rank", &rank).unwrap()
    };
    let mut summary = internal::summary(500, 3);
    summary.score = Some(internal::score("val/loss", Goal::Minimize, 0.25, Some("80 items")));
    (summary, vec![state(0), state(1)])
}

#[test]
fn format_2_is_still_read() {
    let saved = Saved::best(FORMAT_2).unwrap();
    saved.verify().unwrap();
    assert_eq!((saved.format(), saved.ranks()), (2, 2));
    assert_eq!((saved.summary().clone(), saved.read().unwrap()), in_format_2());
    assert!(saved.weights().unwrap().keys().eq(["a", "b", "n", "teacher.w"]));
    let averaged = read_weights_of(saved.path().join("averaged.safetensors"), "model").unwrap();
    assert!(averaged.values().flat_map(HostTensor::to_f64s).eq([0.5, 1.5, 7.0]));
}
