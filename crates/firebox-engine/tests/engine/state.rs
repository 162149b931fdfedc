use std::thread::sleep;
use std::time::{Duration, Instant};

use firebox_engine::{Data, Limit};
use firebox_events::builtin::*;

use crate::support::{Shorthand, diary};

const NAP: Duration = Duration::from_millis(5);

#[test]
fn the_last_event_is_none_then_the_current_one_then_completed() {
    let mut engine = diary();
    assert_eq!(engine.state().last_event(), None);
    for event in [STARTED, EPOCH_STARTED, ITERATION_STARTED, ITERATION_COMPLETED, EPOCH_COMPLETED] {
        engine.at(event, move |cx| {
            assert_eq!((cx.state().last_event(), cx.event()), (Some(event), Some(event)));
            cx.user.push("!".into());
        });
    }
    engine.run(Data::none(), Limit::epochs(1).epoch_length(1)).unwrap();
    assert_eq!(engine.state().last_event(), Some(COMPLETED));
    assert_eq!(engine.notes(), "! ! ! 0 ! !");
}

#[test]
fn the_printed_state_names_its_fields() {
    let mut engine = diary().with_seed(7);
    engine.at(COMPLETED, |cx| cx.set_metric("accuracy", 0.5));
    engine.run(0..6, Limit::epochs(1)).unwrap();
    let printed = engine.state().to_string();
    let lines = Vec::from_iter(printed.lines().filter(|line| !line.contains("_time: ")));
    let expected = [
        "iteration: 6",
        "epoch: 1",
        "epoch_length: 6",
        "max_epochs: 1",
        "max_iterations: none",
        "seed: 7",
        "data: a collection of 6 batches",
        "batch: u32",
        "output: u32",
        "last_event: completed",
        "metrics:",
        "  accuracy: 0.5",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn times_include_the_handlers_that_have_run() {
    let mut engine = diary();
    assert_eq!((engine.state().epoch_time(), engine.state().run_time()), (None, None));
    engine.at(STARTED, |cx| assert_eq!(cx.state().epoch_time(), Some(Duration::ZERO)));
    engine.at(EPOCH_COMPLETED, |cx| assert!(cx.state().epoch_time() >= Some(3 * NAP)));
    engine.at(COMPLETED, |cx| assert!(cx.state().run_time() >= Some(8 * NAP)));
    engine.at(EPOCH_STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED | COMPLETED, |_| sleep(NAP));
    for _ in 0..2 {
        let start = Instant::now();
        engine.run([1, 2], Limit::epochs(2)).unwrap();
        let (epoch, run) =
            (engine.state().epoch_time().unwrap(), engine.state().run_time().unwrap());
        assert!(epoch >= 4 * NAP && run >= epoch + 5 * NAP && run <= start.elapsed());
    }
}

#[test]
fn times_stand_still_between_runs_and_leave_pauses_out() {
    let mut engine = diary();
    engine.at(ITERATION_COMPLETED.once(1), |cx| cx.interrupt());
    engine.at(ITERATION_COMPLETED, |_| sleep(NAP));
    let start = Instant::now();
    engine.run([1, 2], Limit::epochs(1)).unwrap();
    let paused = engine.state().run_time();
    sleep(NAP);
    assert_eq!(engine.state().run_time(), paused);
    engine.run_again(Limit::default()).unwrap();
    for time in [engine.state().epoch_time(), engine.state().run_time()] {
        assert!((2 * NAP..=start.elapsed() - NAP).contains(&time.unwrap()));
    }
}

#[test]
fn a_metric_knows_when_it_was_published_and_a_new_run_has_none() {
    let mut engine = diary();
    let publish = engine.at(ITERATION_COMPLETED.once(3), |cx| cx.set_metric("loss", 0.25));
    engine.run([1, 2], Limit::epochs(3)).unwrap();
    let metrics = engine.state().metrics();
    let reading = metrics.get("loss").unwrap();
    assert_eq!((reading.epoch, reading.iteration), (2, 3));
    assert_eq!([0, metrics.revision()].map(|revision| metrics.since(revision).count()), [1, 0]);
    assert_eq!(metrics.to_string(), "metric       value\nloss        0.2500");

    engine.remove_handler(publish);
    engine.run_again(Limit::default()).unwrap();
    assert_eq!(engine.state().metrics().get("loss"), None);
}
