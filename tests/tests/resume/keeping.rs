//! When a run saves, and which checkpoints stay.

use std::path::Path;
use std::time::Duration;

use firebox::checkpoint::{Saved, read_weights};
use firebox::metrics::Mean;
use firebox::prelude::*;
use firebox::{Host, Result};
use firebox_core::testing::LineModel;

use crate::counter::counter;
use crate::support::{assert_says, folder, listening, saved_iterations};

/// Checks the saves of four epochs of three iterations.
#[track_caller]
fn check_saves(choose: fn(Checkpoint) -> Checkpoint, expected: &[u64]) {
    let run = folder();
    let (mut engine, _) = counter(choose(Checkpoint::in_dir(run.path()).keep_last(99)));
    engine.run(1..=3, Limit::epochs(4)).unwrap();
    assert_eq!(saved_iterations(&run), expected);
}

#[test]
fn a_run_saves_at_both_ends_and_when_it_is_told_to() {
    check_saves(|c| c, &[0, 3, 6, 9, 12]);
    check_saves(|c| c.every(5), &[0, 5, 10, 12]);
    check_saves(|c| c.every_epochs(3), &[0, 9, 12]);
    check_saves(|c| c.every(5).every_epochs(2), &[0, 5, 6, 10, 12]);
    check_saves(|c| c.on(ITERATION_STARTED.once(2) | EPOCH_STARTED.once(3)), &[0, 2, 7, 12]);
    check_saves(|c| c.every_duration(Duration::MAX), &[0, 12]);
    check_saves(|c| c.every_duration(Duration::ZERO).keep_last(4), &[9, 10, 11, 12]);
}

#[test]
fn a_slow_iteration_brings_a_timed_save_about() {
    let (run, period) = (folder(), Duration::from_millis(30));
    let (mut engine, _) =
        counter(Checkpoint::in_dir(run.path()).every_duration(period).keep_last(99));
    let slow = move |_: &mut firebox::Cx<'_, _, _, _, _>| {
        std::thread::sleep(period);
        Ok(())
    };
    engine.on(ITERATION_STARTED.once(4), slow).unwrap();
    engine.run(1..=9, Limit::epochs(1)).unwrap();
    assert!(saved_iterations(&run).contains(&4));
}

/// One iteration and one value of `val/score` for each epoch. The slope is the iteration.
fn run_with_scores(checkpoint: Checkpoint, scores: &[f64]) -> Result<Outcome> {
    let mut engine = Engine::new(Host::new(), LineModel::new(Host::new(), 0.0, 0.0), |cx, ()| {
        *cx.user = LineModel::new(Host::new(), cx.iteration() as f64, 0.0);
        Ok(())
    });
    engine.on(EPOCH_COMPLETED, |cx| {
        cx.set_metric("val/score", scores[cx.epoch() as usize - 1]);
        Ok(())
    })?;
    engine.with(checkpoint)?.run([()], Limit::epochs(scores.len() as u64))
}

fn slope(file: impl AsRef<Path>) -> f64 {
    read_weights(file).unwrap()["slope"].to_scalar().unwrap()
}

#[test]
fn the_best_are_saved_unasked_and_survive_a_resume() {
    let scores = [0.3, 0.9, f64::NAN, 0.1, 0.8, 0.9, 0.2, 0.5];
    for first_run in 1..=scores.len() {
        let run = folder();
        let checkpoint = || Checkpoint::in_dir(run.path()).every(100).keep_last(1);
        for scores in [&scores[..first_run], &scores] {
            run_with_scores(checkpoint().keep_highest(3, "val/score"), scores).unwrap();
        }
        assert_eq!(saved_iterations(&run), [2, 5, 6, 8]);
        assert_eq!(Saved::best(&run).unwrap().summary().iteration, 2);
        assert_eq!(slope(run.path().join("best.safetensors")), 2.0);
        assert_eq!(slope(run.path().join("latest.safetensors")), 8.0);
    }
}

#[test]
fn the_lowest_can_be_the_best() {
    let run = folder();
    let checkpoint = Checkpoint::in_dir(run.path()).keep_lowest(1, "val/score");
    run_with_scores(checkpoint, &[3.0, 1.0, 2.0, 4.0, 5.0]).unwrap();
    assert_eq!(saved_iterations(&run), [2, 4, 5]);
}

#[test]
fn a_value_does_not_score_later_weights() {
    let run = folder();
    let checkpoint = Checkpoint::in_dir(run.path()).every(1).every_epochs(1);
    let (mut engine, _) = counter(checkpoint.keep_highest(9, "score"));
    let publish = |cx: &mut firebox::Cx<'_, _, _, _, _>| {
        cx.set_metric("score", 1.0);
        Ok(())
    };
    engine.on(ITERATION_COMPLETED.once(2), publish).unwrap();
    let change = |cx: &mut firebox::Cx<'_, _, u64, _, _>| {
        *cx.user += 100;
        Ok(())
    };
    engine.on(EPOCH_COMPLETED, change).unwrap();
    engine.run([1, 1], Limit::epochs(3)).unwrap();

    assert_eq!(saved_iterations(&run), [2, 5, 6]);
    let best = Saved::best(&run).unwrap().read().unwrap();
    assert_eq!(best[0].child("user").unwrap().get::<u64>("value").unwrap(), 2);
}

/// Checks that ranking by `name` fails, and that the corrected run goes on from `saved`.
#[track_caller]
fn check_misspelt(name: &str, validate_every: u64, limit: Limit, saved: u64) {
    let run = folder();
    let rank_by = |name| {
        let checkpoint = Checkpoint::in_dir(run.path()).every(100).keep_lowest(1, name);
        let evaluator = Engine::new(Host::new(), (), |_, loss: &f64| Ok(*loss));
        let evaluator = evaluator.with(Measure::per_epoch("loss", Mean::new(), |l: &f64| *l))?;
        let validate = Validate::new(evaluator, [1.0], |_| ()).every_iterations(validate_every);
        let mut engine = counter(checkpoint).0.with(validate)?;
        engine.run(1..=6, limit).map(|_| engine.state().restored_from())
    };
    let known = if saved < validate_every { "`val/..`" } else { "`val/loss`" };
    assert_says(rank_by(name).unwrap_err(), &[&format!("no metric `{name}`"), known]);
    assert_eq!(saved_iterations(&run), [0, saved]);
    assert_eq!(rank_by("val/loss").unwrap(), Some(saved));
}

#[test]
fn a_misspelt_metric_is_an_error_once_the_work_is_saved() {
    check_misspelt("val/los", 2, Limit::epochs(3), 2);
    check_misspelt("val/los", 8, Limit::epochs(3), 8);
    check_misspelt("loss", 2, Limit::epochs(3), 6);
    check_misspelt("loss", 2, Limit::epochs(1), 6);
    check_misspelt("loss", 2, Limit::iterations(5), 2);
    check_misspelt("loss", 8, Limit::iterations(5), 5);
}

#[test]
fn a_misspelt_metric_evicts_none_of_the_best_by_the_right_one() {
    let run = folder();
    let keep = |count, name| Checkpoint::in_dir(run.path()).keep_last(1).keep_highest(count, name);
    let scores = [3.0, 2.0, 1.0, 0.0, 0.0, 0.0];
    run_with_scores(keep(3, "val/score"), &scores[..4]).unwrap();
    let error = run_with_scores(keep(1, "val/scores"), &scores).unwrap_err();
    assert_says(error, &["no metric `val/scores`"]);
    assert_eq!(saved_iterations(&run), [1, 2, 3, 5]);
}

#[test]
fn a_metric_whose_name_is_known_may_come_late_or_never() {
    for epochs in [2, 4] {
        let run = folder();
        let (mut engine, _) = counter(Checkpoint::in_dir(run.path()).keep_highest(1, "bleu"));
        let publish = |cx: &mut firebox::Cx<'_, _, _, _, _>| {
            if cx.epoch() == 0 {
                cx.remove_metric("bleu")
            } else {
                cx.set_metric("bleu", 1.0)
            }
            Ok(())
        };
        engine.on(STARTED | EPOCH_COMPLETED.every(3), publish).unwrap();
        let (_, said) = listening(|| engine.run([1], Limit::epochs(epochs)).unwrap());
        assert_eq!(Saved::best(&run).is_ok(), epochs == 4);
        assert_eq!(said.contains("`bleu` has had no value"), epochs == 2, "{said}");
    }
}

#[test]
fn a_nan_never_pushes_out_a_good_checkpoint() {
    // With accumulation, the NaN is at first only in the gradients.
    for accumulate in [1, 4] {
        let run = folder();
        let learner =
            Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1).accumulate(accumulate);
        let trainer = trainer(learner, |cx, &y: &f64| {
            let loss = cx.user.module().loss(&[(1.0, y)]);
            Ok(cx.user.optimize(loss)?)
        });
        let checkpoint = Checkpoint::in_dir(run.path()).every(1).keep_last(1);
        let mut trainer = trainer.unwrap().with(checkpoint).unwrap();
        let data = [1.0, f64::NAN, 1.0, 1.0, 1.0];
        let (error, said) = listening(|| trainer.run(data, Limit::epochs(1)).unwrap_err());
        assert_says(error, &["work is not saved", "NaN"]);
        assert_says(said, &["WARN", "iteration 2 was not saved", "NaN"]);
        assert_eq!(saved_iterations(&run), [1]);
        assert!(slope(run.path().join("latest.safetensors")).is_finite());
    }
}
