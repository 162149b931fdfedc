//! `tests/fixtures/format-1` was written by firebox 0.1.0. Every later version must read it, so it
//! is never written again: a new format gets a new fixture beside it.

use firebox_checkpoint::{Goal, Saved, Score, Summary};
use firebox_core::{DType, HostTensor, Record};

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
    let mut summary = Summary::new(500, 3);
    summary.metrics = [("val/accuracy".into(), 0.975), ("gap".into(), f64::INFINITY)].into();
    summary.stopped = Some("finished".into());
    summary.score = Some(Score::new("val/accuracy", Goal::Maximize, 0.975));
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
