use firebox_engine::{Limit, Outcome};
use firebox_events::builtin::*;

use crate::support::{Shorthand, diary};

#[test]
fn termination_can_be_requested_and_read_outside_a_run() {
    let mut engine = diary();
    assert!(!engine.should_terminate());
    engine.terminate();
    assert!(engine.should_terminate());
    assert_eq!(engine.run([1], Limit::epochs(1)).unwrap(), Outcome::Finished);
    assert!(!engine.should_terminate(), "a run that starts clears it");
}

#[test]
fn a_paused_run_that_is_terminated_does_no_more_work() {
    for (event, done) in [(STARTED, ""), (ITERATION_STARTED, ""), (EPOCH_COMPLETED, "1 2")] {
        let mut engine = diary();
        engine.at(event, |cx| cx.interrupt());
        engine.note(TERMINATE, "terminate");
        engine.note(COMPLETED, "completed");
        engine.run([1, 2], Limit::epochs(2)).unwrap();
        assert_eq!(engine.notes(), done);
        engine.terminate();
        assert_eq!(engine.run_again(Limit::default()).unwrap(), Outcome::Terminated);
        assert_eq!(engine.notes(), "terminate completed", "paused on {event}");
    }
}

#[test]
fn the_outcome_tells_a_limit_from_a_request() {
    let mut engine = diary();
    assert_eq!(engine.run(1..9, Limit::iterations(3)).unwrap(), Outcome::Finished);
    engine.at(ITERATION_COMPLETED.once(4), |cx| cx.terminate_because("good enough"));
    assert_eq!(engine.run(1..9, Limit::iterations(5)).unwrap(), Outcome::Terminated);
    assert_eq!(engine.termination_reason(), Some("good enough"));
}

#[test]
fn terminating_the_epoch_skips_it_at_its_start_and_does_nothing_between_epochs() {
    for (trigger, expected) in [
        (EPOCH_STARTED.once(1), "cut end 1 2 end"),
        (STARTED | EPOCH_COMPLETED | COMPLETED, "1 2 end 1 2 end"),
    ] {
        let mut engine = diary();
        engine.at(trigger, |cx| cx.terminate_epoch());
        engine.note(TERMINATE_EPOCH, "cut");
        engine.note(EPOCH_COMPLETED, "end");
        assert_eq!(engine.run([1, 2], Limit::epochs(2)).unwrap(), Outcome::Finished);
        assert_eq!(engine.notes(), expected);
    }
}
