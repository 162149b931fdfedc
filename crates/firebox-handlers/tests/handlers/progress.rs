use std::time::Duration;

use firebox_core::{Backend, Host, HostTensor, Result};
use firebox_dist::Communicator;
use firebox_engine::{Attachment, Cx, Engine, Limit, Metrics};
use firebox_events::{COMPLETED, ITERATION_COMPLETED, STARTED, Trigger};
use firebox_handlers::{EarlyStopping, Progress};

use crate::support::{Paper, Remote, Shelf, assert_fails, counter, scoring, snapshot_of};

const NEVER: Duration = Duration::MAX;

fn onto(paper: &Paper, interval: Duration) -> Progress {
    Progress::new().lines_to(paper.clone()).interval(interval)
}

/// The lines without what depends on the clock.
fn timeless(paper: &Paper) -> Vec<String> {
    let timeless = |line: &String| {
        let parts = line.split("  ").filter_map(|part| match part.split_once(" in ") {
            Some((done, _)) => Some(done),
            None if part.ends_with("it/s") || part.ends_with("s/it") => None,
            None => Some(part).filter(|part| !part.ends_with(" left")),
        });
        Vec::from_iter(parts).join("  ")
    };
    paper.lines().iter().map(timeless).collect()
}

fn with_loss() -> Engine<'static, Host, u64, u8, ()> {
    Engine::new(Host::new(), 0, |cx, _| {
        *cx.user += 1;
        cx.set_metric("loss", 1.0 / cx.iteration() as f64);
        cx.set_metric("per_class", vec![0.0, 1.0]);
        Ok(())
    })
}

#[test]
fn lines_are_rationed_but_each_epoch_gets_one_with_its_own_metrics() -> Result<()> {
    let paper = Paper::default();
    let mut engine = with_loss().with(onto(&paper, NEVER))?;
    engine.attach(scoring(|count| count as f64).every_epochs(2))?;
    engine.run([0; 4], Limit::epochs(3))?;
    let expected = [
        "epoch 1/3  1/4  loss 1.0000",
        "epoch 1/3 done  loss 0.2500",
        "epoch 2/3 done  loss 0.1250  val/score 8.0000",
        "epoch 3/3 done  loss 0.0833",
    ];
    assert_eq!(timeless(&paper), expected);
    let lines = paper.lines();
    assert!(lines[1].contains("it/s  ") || lines[1].contains("s/it  "), "{lines:?}");
    assert!(lines[1].ends_with(" left") && !lines[3].ends_with(" left"), "{lines:?}");
    Ok(())
}

#[test]
fn a_run_by_steps_shows_each_validation_and_its_end() -> Result<()> {
    let paper = Paper::default();
    let mut engine = counter().with(onto(&paper, NEVER))?;
    engine.attach(scoring(|count| count as f64).every_iterations(2))?;
    engine.run(std::iter::repeat(0), Limit::iterations(5))?;
    let expected = [
        "epoch 1  1/5",
        "epoch 1  2/5  val/score 2.0000",
        "epoch 1  4/5  val/score 4.0000",
        "finished at epoch 1, iteration 5  val/score 4.0000",
    ];
    assert_eq!(timeless(&paper), expected);
    Ok(())
}

#[test]
fn validations_before_and_after_the_epochs_get_a_line() -> Result<()> {
    let paper = Paper::default();
    let mut engine = counter().with(onto(&paper, NEVER))?;
    engine.attach(scoring(|count| count as f64).named("test").on(STARTED | COMPLETED))?;
    engine.run([0], Limit::epochs(1))?;
    let lines = timeless(&paper);
    assert_eq!(
        [&lines[0], &lines[3]],
        ["epoch 0/1  test/score 0.0000", "epoch 1/1  test/score 1.0000"]
    );
    Ok(())
}

#[test]
fn it_says_why_a_run_stops() -> Result<()> {
    let paper = Paper::default();
    let mut engine = counter().with(onto(&paper, NEVER))?.with(scoring(|_| 0.5))?;
    engine.attach(EarlyStopping::maximize("val/score").patience(1))?;
    engine.run([0], Limit::epochs(9))?;
    let last =
        "stopped at epoch 2, iteration 2: `val/score` has not improved on 0.5000 since iteration 1";
    assert_eq!(paper.lines().last().unwrap(), last);
    Ok(())
}

#[test]
fn a_resumed_run_shows_its_true_position() -> Result<()> {
    let sixth = ITERATION_COMPLETED.once(6);
    let snapshot = snapshot_of(with_loss(), vec![0; 4], Limit::epochs(2), sixth)?;
    let paper = Paper::default();
    let mut second = with_loss().with(Shelf::holding(snapshot))?;
    second.attach(onto(&paper, Duration::ZERO))?;
    second.run([0; 4], Limit::epochs(2))?;
    let expected = [
        "epoch 2/2  3/4  loss 0.1429",
        "epoch 2/2  4/4  loss 0.1250",
        "epoch 2/2 done  loss 0.1250",
    ];
    assert_eq!(timeless(&paper), expected);
    assert!(!paper.lines()[2].contains(" in "), "only a part of the epoch was timed");
    Ok(())
}

#[test]
fn the_device_is_read_only_for_a_line() -> Result<()> {
    struct Deferred(Remote);
    impl<B, U, T, O> Attachment<B, U, T, O> for Deferred {
        fn name(&self) -> String {
            "deferred".into()
        }
        fn trigger(&self) -> Trigger {
            Trigger::never()
        }
        fn handle(&mut self, _: &mut Cx<'_, B, U, T, O>) -> Result<()> {
            Ok(())
        }
        fn settle(&mut self, metrics: &mut Metrics) -> Result<()> {
            metrics.set("loss", self.0.read(&HostTensor::scalar(0.5))?.to_scalar()?);
            Ok(())
        }
    }
    let (device, paper) = (Remote::default(), Paper::default());
    let mut engine = counter().with(Deferred(device.clone()))?.with(onto(&paper, NEVER))?;
    engine.run([0; 500], Limit::epochs(1))?;
    assert_eq!(timeless(&paper), ["epoch 1/1  1/500  loss 0.5000", "epoch 1/1 done  loss 0.5000"]);
    assert_eq!(device.reads(), 3, "one for each line, and the engine's own at the end");
    Ok(())
}

#[test]
fn chosen_metrics_keep_their_order_and_must_exist() -> Result<()> {
    let run = |names: [&str; 2]| {
        let paper = Paper::default();
        let mut engine = with_loss().with(onto(&paper, NEVER).metrics(names))?;
        engine.attach(scoring(|_| 1.0).every_epochs(2))?;
        engine.run([0], Limit::epochs(2))?;
        Ok(timeless(&paper).pop().unwrap())
    };
    assert_eq!(run(["val/score", "loss"])?, "epoch 2/2 done  val/score 1.0000  loss 0.5000");
    assert_fails(run(["val/score", "los"]), "`los`; there are `loss`, `per_class`, `val/..`");
    assert_fails(run(["val/scor", "loss"]), "there are `loss`, `per_class`, `val/score`");
    Ok(())
}

#[test]
fn only_rank_zero_writes() -> Result<()> {
    let lines = Communicator::run_threads(2, |communicator| {
        let paper = Paper::default();
        let mut engine = counter().with_communicator(communicator).with(onto(&paper, NEVER))?;
        engine.run([0; 3], Limit::epochs(1))?;
        Ok(paper.lines().len())
    })?;
    assert_eq!(lines, [2, 0]);
    Ok(())
}

#[test]
fn a_writer_that_fails_does_not_end_the_run() -> Result<()> {
    let full = std::io::Cursor::new([0u8; 4]);
    let mut engine = counter().with(Progress::new().lines_to(full))?;
    engine.run([0; 3], Limit::epochs(2))?;
    assert_eq!(*engine.user(), 6);
    Ok(())
}
