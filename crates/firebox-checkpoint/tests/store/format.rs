use firebox_checkpoint::internal::{self, Snapshot, Store};
use firebox_checkpoint::{Saved, read_weights, read_weights_of};
use firebox_core::internal::late;
use firebox_core::{DType, HostTensor, Record, bail};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{at, iterations, learner, of_user, run_with};

#[track_caller]
fn check_round_trip(snapshot: Snapshot) {
    let run = run_with([snapshot.clone()]);
    let saved = Saved::latest(&run).unwrap();
    assert_eq!((saved.summary(), &*saved.read().unwrap()), (snapshot.summary(), snapshot.ranks()));
}

#[track_caller]
fn check_weight_names(user: Record, expected: &[&str]) {
    let run = run_with([of_user(internal::summary(1, 1), user)]);
    assert_eq!(read_weights(&run).unwrap().keys().collect::<Vec<_>>(), expected);
}

#[test]
fn weights_are_named_by_field_and_path() {
    let bare = || learner(1.0).child("model").unwrap().clone();
    let pair = |a, first, b, second| Record::new().with_child(a, first).with_child(b, second);
    check_weight_names(learner(1.0), &["linear.weight"]);
    check_weight_names(bare(), &["linear.weight"]);
    let both = ["critic.linear.weight", "generator.linear.weight"];
    check_weight_names(pair("generator", learner(1.0), "critic", learner(2.0)), &both);
    check_weight_names(pair("generator", bare(), "critic", learner(2.0)), &both);
    check_weight_names(
        pair("model", learner(1.0), "seen", Record::new()),
        &["model.linear.weight"],
    );
    check_weight_names(Record::new(), &[]);
}

#[test]
fn one_model_of_several_can_be_read() {
    let gan = Record::new().with_child("g", learner(1.0)).with_child("gg", learner(2.0));
    let run = run_with([of_user(internal::summary(1, 1), gan)]);
    let expected = [("linear.weight".into(), vec![1f32; 3].into())].into();
    assert_eq!(read_weights_of(&run, "g").unwrap(), expected);
    let error = read_weights_of(&run, "critic").unwrap_err().to_string();
    assert!(error.contains("`critic.`") && error.contains("gg.linear.weight"), "{error}");
}

#[test]
fn shared_records_are_stored_once_and_read_by_every_rank() {
    let state = |rank: usize| {
        let model = Record::new().with_tensor("w", vec![1f32; 25_000].into()).shared();
        let user = Record::new().with_child("model", model).with("rank", &rank).unwrap();
        Record::new().with_child("user", user)
    };
    let sent = |rank| if rank < 2 { state(rank) } else { Snapshot::without_shared(&state(rank)) };
    let run =
        run_with([Snapshot::new(internal::summary(1, 1), (0..4).map(sent).collect()).unwrap()]);
    let saved = Saved::latest(&run).unwrap();
    assert!((100_000..101_000).contains(&saved.bytes()), "{}", saved.bytes());
    assert_eq!(saved.read().unwrap(), (0..4).map(state).collect::<Vec<_>>());
}

#[test]
fn state_that_could_not_be_read_back_is_refused() {
    let nested =
        |depth| (0..depth).fold(learner(1.0), |inner, _| Record::new().with_child("x", inner));
    let snapshot = |ranks| Snapshot::new(internal::summary(1, 1), ranks);
    let deepest = snapshot(vec![nested(62)]).unwrap();
    check_round_trip(deepest);
    for (ranks, expected) in [
        (vec![nested(63)], "more than 64 records deep"),
        (vec![Record::new().with_child("x", late::record(|| bail!("too large")))], "too large"),
        (vec![], "at least one rank"),
        (vec![Record::new(), learner(1.0)], "rank 1: `model`: it is marked as the same"),
    ] {
        let run = run_with([at(0)]);
        let mut store = Store::open(&run).unwrap();
        let saved = snapshot(ranks).and_then(|snapshot| store.save(snapshot));
        let error = saved.and_then(|()| store.wait()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(iterations(&run), [0]);
    }
}

#[test]
fn late_state_is_made_on_the_writers_thread() {
    let where_made = || Record::new().with("thread", &std::thread::current().name());
    let run = run_with([of_user(internal::summary(1, 1), late::record(where_made))]);
    let ranks = Saved::latest(&run).unwrap().read().unwrap();
    let thread: String = ranks[0].child("user").unwrap().get("thread").unwrap();
    assert_eq!(thread, "firebox-checkpoint");
}

#[test]
fn metrics_come_back_bit_for_bit() {
    let values = [0.1 + 0.2, -0.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let mut summary = internal::summary(u64::MAX, 1);
    summary.metrics = (0..).zip(values).map(|(n, value)| (format!("{n}\"\n"), value)).collect();
    let run = run_with([of_user(summary, Record::new())]);
    let saved = Saved::latest(&run).unwrap();
    let read: Vec<_> = saved.summary().metrics.values().map(|value| value.to_bits()).collect();
    assert_eq!(read, values.map(f64::to_bits));
}

/// Few names, so that they collide when joined, and all of them awkward.
fn name() -> impl Strategy<Value = &'static str> {
    select(
        &["user", "model", "a", "a.a", "a/a", "a'", "", "../..", "__metadata__", "\0\"\\\né"][..],
    )
}

fn tensor() -> impl Strategy<Value = HostTensor> {
    (select(DType::ALL), vec(0..3usize, 0..3)).prop_flat_map(|(dtype, shape)| {
        vec(any::<u8>(), dtype.size() * shape.iter().product::<usize>())
            .prop_map(move |bytes| HostTensor::from_bytes(dtype, shape.clone(), bytes).unwrap())
    })
}

fn record() -> impl Strategy<Value = Record> {
    Just(Record::new()).prop_recursive(4, 64, 4, |child| {
        let values = vec((name(), vec(any::<u8>(), 0..4)), 0..3);
        (values, vec((name(), tensor()), 0..4), vec((name(), child), 0..5)).prop_map(
            |(values, tensors, children)| {
                let record =
                    Record::new().with_tensors(tensors.into_iter().map(|(n, t)| (n.into(), t)));
                let record = values.into_iter().fold(record, |r, (n, cbor)| r.with_cbor(n, cbor));
                children.into_iter().fold(record, |r, (n, child)| r.with_child(n, child))
            },
        )
    })
}

#[test]
fn names_that_collide_when_joined_stay_apart() {
    let holding = |name, value: u8| Record::new().with_tensor(name, value.into());
    let user = Record::new()
        .with_child("a", holding("b.c", 1).with_child("x", holding("y/z", 2)))
        .with_child("a.b", holding("c", 3))
        .with_child("a/x", Record::new().with_child("y", holding("z", 4)));
    let ranks = vec![Record::new().with_child("user", user); 2];
    let snapshot = Snapshot::new(internal::summary(1, 1), ranks).unwrap();
    check_round_trip(snapshot);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_state_comes_back_unchanged(ranks in vec((record(), record()), 1..3)) {
        let ranks: Vec<_> = ranks.into_iter().map(|(all, user)| all.with_child("user", user)).collect();
        let run = run_with([Snapshot::new(internal::summary(1, 1), ranks.clone()).unwrap()]);
        let read = Saved::latest(&run).unwrap().read().unwrap();
        prop_assert_eq!(read, ranks);
    }
}
