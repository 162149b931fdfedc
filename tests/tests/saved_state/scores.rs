//! Early stopping, the plateau and the ranking across resumes, and beside those who only look.

use std::path::Path;
use std::time::Duration;

use firebox::checkpoint::Saved;
use firebox::dist::Communicator;
use firebox::metrics::Mean;
use firebox::prelude::*;
use firebox::{Host, Result};
use firebox_tests::warnings;

use crate::support::assert_has;

/// Counts the epochs that it has completed.
type Counter = Engine<'static, Host, u64, f64, f64>;

fn counter() -> Counter {
    let mut engine = Engine::new(Host::new(), 0, |_, &batch| Ok(batch));
    let count = engine.on(EPOCH_COMPLETED, |cx| {
        *cx.user += 1;
        Ok(())
    });
    count.map(|_| engine).unwrap()
}

/// The validation's loss is lowest in `best_epoch`. Each item adds its own value to it.
fn validated(items: &[f64], batch_size: usize, best_epoch: u64) -> Result<Counter> {
    let evaluator = Engine::new(Host::new(), 0u64, move |cx, batch: &Vec<f64>| {
        Ok(batch[0] + (*cx.user + 1).abs_diff(best_epoch) as f64)
    });
    let evaluator = evaluator.with(Measure::per_epoch("loss", Mean::new(), f64::clone))?;
    counter().with(Validate::new(evaluator, Loader::new(items.to_vec(), batch_size), |done| *done))
}

fn stopping(engine: Counter, patience: u64, run: &Path) -> Result<Counter> {
    let engine = engine.with(EarlyStopping::minimize("val/loss").patience(patience))?;
    engine.with(Checkpoint::in_dir(run).keep_lowest(1, "val/loss"))
}

#[test]
fn a_raised_patience_lets_a_stopped_run_go_on() {
    for ranks in [1, 2] {
        let run = tempfile::tempdir().unwrap();
        for (patience, last_epoch) in [(2, 4), (2, 4), (1, 4), (10, 12), (10, 12)] {
            let ends = Communicator::run_threads(ranks, |ranks| {
                let engine = stopping(validated(&[0.0; 2], 2, 2)?, patience, run.path())?;
                let mut engine = engine.with_communicator(ranks);
                let outcome = engine.run([0.0; 3], Limit::epochs(99))?;
                Ok((outcome, engine.state().epoch(), *engine.user()))
            });
            assert_eq!(ends.unwrap(), vec![(Outcome::Terminated, last_epoch, last_epoch); ranks]);
        }
    }
}

#[test]
fn a_raised_patience_does_not_overrule_another_reason_to_stop() {
    let run = tempfile::tempdir().unwrap();
    for patience in [2, 10] {
        let mut engine = stopping(validated(&[0.0], 1, 2).unwrap(), patience, run.path()).unwrap();
        let stop = engine.on(EPOCH_COMPLETED.once(4), |cx| {
            cx.terminate_because("the budget is spent");
            Ok(())
        });
        stop.and_then(|_| engine.run([0.0], Limit::epochs(99))).unwrap();
        assert_eq!(engine.state().epoch(), 4);
    }
}

#[test]
fn another_validation_set_starts_the_best_and_the_patience_afresh() {
    let run = tempfile::tempdir().unwrap();
    let train = |items: &[f64], batch_size, best_epoch, epochs| {
        let engine = stopping(validated(items, batch_size, best_epoch).unwrap(), 3, run.path());
        let mut engine = engine.unwrap();
        let plateau = ReduceOnPlateau::minimize("val/loss", |_, _| ()).patience(3);
        let plateau = engine.attach(plateau).unwrap();
        let (outcome, said) = warnings::during(|| engine.run([0.0], Limit::epochs(epochs)));
        assert_eq!(
            (outcome.unwrap(), engine.attachment(plateau).unwrap().scale()),
            (Outcome::Finished, 1.0)
        );
        (Saved::best(&run).unwrap().summary().epoch, said.concat())
    };
    assert_eq!(train(&[0.0; 2], 1, 2, 3), (2, String::new()));
    assert_eq!(train(&[0.0; 2], 2, 2, 4), (2, String::new()), "only the batches have changed");
    let (best_epoch, said) = train(&[50.0; 3], 2, 7, 8);
    assert_eq!(best_epoch, 7);
    assert_has(said, "ran on 2 items, and now runs on 3 items");
}

#[test]
fn looking_at_a_running_metric_changes_no_checkpoint_and_no_decision() {
    let lookers: [fn(Counter) -> Result<Counter>; 3] = [
        Ok,
        |engine| engine.with(Progress::new().lines_to(std::io::sink()).interval(Duration::ZERO)),
        |mut engine| {
            let times = ITERATION_STARTED | ITERATION_COMPLETED | EPOCH_STARTED | TERMINATE;
            engine.on(times, |cx| Ok(cx.metrics().map(drop)?)).map(|_| engine)
        },
    ];
    for limit in [Limit::epochs(2), Limit::iterations(6), Limit::iterations(7)] {
        let ends = lookers.map(|look| {
            let run = tempfile::tempdir().unwrap();
            let mut engine = look(counter()).unwrap();
            engine.attach(Measure::running("loss", Mean::new(), f64::clone).alpha(0.1)).unwrap();
            engine.attach(Checkpoint::in_dir(run.path()).every(3).keep_lowest(9, "loss")).unwrap();
            let watcher = EarlyStopping::minimize("loss").patience(99).on(ITERATION_STARTED);
            let watcher = engine.attach(watcher).unwrap();
            engine.run([5.0, 1.0, 4.0, 3.0], limit).unwrap();
            let saved =
                Saved::list(&run).unwrap().into_iter().map(|path| Saved::open(path).unwrap());
            let scores =
                saved.map(|saved| (saved.summary().iteration, saved.summary().score.clone()));
            (Vec::from_iter(scores), engine.attachment(watcher).unwrap().best_iteration())
        });
        assert!(ends[0].0.iter().any(|(_, score)| score.is_some()), "{limit:?}");
        assert_eq!([&ends[1], &ends[2]], [&ends[0]; 2], "{limit:?}");
    }
}
