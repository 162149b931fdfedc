use std::fs;

use firebox_checkpoint::internal::{self, Snapshot, Store};
use firebox_checkpoint::{Goal, Saved, read_weights};
use firebox_core::{DType, HostTensor, Record};

use crate::{at, iterations, learner, of_user, run_with, save_all};

fn scored(iteration: u64, loss: f64) -> Snapshot {
    let mut summary = internal::summary(iteration, 1);
    summary.score = Some(internal::score("val/loss", Goal::Minimize, loss, None));
    of_user(summary, learner(iteration as f32))
}

#[test]
fn the_last_and_the_best_are_kept_wherever_the_run_is_resumed() {
    let losses = [5.0, 2.0, f64::NAN, 1.0, 3.0, 1.0, f64::INFINITY, 4.0];
    let saves: Vec<_> =
        (1..).zip(losses).map(|(iteration, loss)| scored(iteration, loss)).collect();
    for stop in 0..=saves.len() {
        let run = tempfile::tempdir().unwrap();
        for part in [&saves[..stop], &saves[stop..]] {
            save_all(
                Store::open(&run).unwrap().keep_last(2).keep_best(3, "val/loss", Goal::Minimize),
                part.to_vec(),
            );
        }
        assert_eq!(iterations(&run), [2, 4, 6, 7, 8]);
        assert_eq!(Saved::best(&run).unwrap().summary().iteration, 4);
        for (name, weight) in [("best.safetensors", 4.0), ("latest.safetensors", 8.0), ("", 8.0)] {
            let weights = read_weights(run.path().join(name)).unwrap();
            assert_eq!(weights["linear.weight"].to_f64s(), [weight; 3]);
        }
    }
}

#[test]
fn the_store_knows_which_scores_are_worth_saving() {
    let run = run_with([scored(1, 1.0)]);
    let mut store = Store::open(&run).unwrap().keep_best(2, "val/loss", Goal::Minimize);
    store.save(scored(2, 3.0)).unwrap();
    let worth = |loss| store.would_be_among_best(scored(3, loss).summary());
    assert_eq!([0.5, 2.0, 3.0, 4.0, f64::NAN].map(worth), [true, true, false, false, false]);
}

#[test]
fn the_last_save_at_an_iteration_is_the_one_resumed_from() {
    let mut finished = internal::summary(2, 1);
    finished.stopped = Some("finished".into());
    let finished = of_user(finished, learner(2.0));
    let run = run_with([at(1), at(2), at(2), finished.clone()]);
    assert_eq!(iterations(&run), [1, 2]);
    assert_eq!(Store::open(&run).unwrap().select().unwrap().unwrap().1, finished);
}

#[test]
fn weights_that_turn_non_finite_never_push_out_good_ones() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let with_last = |iteration, last| {
            let numbers = [vec![1.0; 9000], vec![last]].concat();
            let model = Record::new()
                .with_tensor("w", HostTensor::from_f64s(dtype, [9001], &numbers).unwrap())
                .with_tensor("mask", vec![f32::NEG_INFINITY].into());
            of_user(internal::summary(iteration, 1), Record::new().with_child("model", model))
        };
        let run = run_with([with_last(1, 0.0), with_last(2, 0.0)]);
        let bad = [with_last(3, f64::NAN), with_last(4, f64::INFINITY)];
        let warnings = save_all(Store::open(&run).unwrap().keep_last(1), bad);
        assert_eq!(iterations(&run), [1, 2]);
        assert_eq!(warnings.len(), 2);
        assert!(warnings[0].starts_with("iteration 3 was not saved, because `w` holds a NaN"));
    }
}

#[test]
fn what_the_user_put_in_the_folder_or_took_from_it_does_no_harm() {
    let run = tempfile::tempdir().unwrap();
    let theirs = ["logs", "checkpoint-000001-iteration-1.copy", "checkpoint-1-iteration-1"];
    theirs.iter().for_each(|name| fs::create_dir(run.path().join(name)).unwrap());
    let mut store =
        Store::open(&run).unwrap().keep_last(1).keep_best(1, "val/loss", Goal::Minimize);
    assert!(store.select().unwrap().is_none());
    store.save(scored(1, 1.0)).and_then(|()| store.wait()).unwrap();
    fs::remove_dir_all(Saved::latest(&run).unwrap().path()).unwrap();
    save_all(store, [scored(2, 2.0), at(3)]);
    assert_eq!(iterations(&run), [2, 3]);
    assert!(theirs.iter().all(|name| run.path().join(name).is_dir()));
}
