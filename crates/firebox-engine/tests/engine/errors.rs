use std::io;

use firebox_engine::{Limit, Outcome};
use firebox_events::{COMPLETED, EPOCH_COMPLETED, ERROR, ITERATION_COMPLETED};

use crate::support::{BAD, Shorthand, diary, message};

#[test]
fn an_error_says_where_it_arose_and_keeps_its_cause() {
    let mut engine = diary();
    let line = line!() + 1;
    engine.on(EPOCH_COMPLETED, |_| Err(io::Error::other("no room").into())).unwrap();
    let error = engine.run([1, 2], Limit::epochs(2)).unwrap_err();
    let place = "failed on `epoch_completed` at epoch 1, iteration 2";
    assert_eq!(error.to_string(), format!("`handler errors.rs:{line}` {place}: no room"));
    assert!(error.find::<io::Error>().is_some());
}

#[test]
fn an_error_is_returned_unless_a_handler_recovers() {
    let mut engine = diary();
    engine.at(ERROR, |cx| cx.user.push(cx.error().unwrap().to_string()));
    engine.note(COMPLETED, "completed");
    let failure = message(engine.run([BAD], Limit::epochs(1)));
    assert_eq!(failure, "the step failed at epoch 1, iteration 1: a bad batch");
    assert_eq!(engine.notes(), failure);
}

#[test]
fn any_one_of_the_error_handlers_can_recover() {
    let mut engine = diary();
    engine.note(ERROR, "before");
    engine.at(ERROR, |cx| cx.recover());
    engine.note(ERROR, "after");
    assert_eq!(engine.run([BAD, 2], Limit::epochs(2)).unwrap(), Outcome::Finished);
    assert_eq!(engine.notes(), "before after 2 before after");
}

#[test]
fn recovering_between_epochs_ends_the_run_and_says_so() {
    let mut engine = diary();
    engine.fail(EPOCH_COMPLETED, "no room");
    engine.at(ERROR, |cx| cx.recover());
    assert_eq!(engine.run([1], Limit::epochs(3)).unwrap(), Outcome::Recovered);
    assert_eq!(engine.point(), (1, 1));
}

#[test]
fn a_failing_error_handler_stops_no_other_and_fires_no_second_event() {
    let mut engine = diary();
    engine.at(ERROR, |cx| cx.recover());
    engine.fail(ERROR, "no cleaning up");
    engine.note(ERROR, "last");
    let failure = message(engine.run([BAD], Limit::epochs(2)));
    assert!(failure.contains("no cleaning up") && failure.ends_with("a bad batch"), "{failure}");
    assert_eq!(engine.notes(), "last");
}

#[test]
fn errors_are_returned_again_once_the_handler_that_recovered_is_gone() {
    let mut engine = diary();
    engine.at(ERROR, |cx| {
        cx.recover();
        cx.remove_this_handler();
    });
    assert!(message(engine.run([BAD], Limit::epochs(3))).contains("at epoch 2"));
}

#[test]
fn a_run_can_go_on_after_an_error() {
    let mut engine = diary();
    engine.fail(ITERATION_COMPLETED.once(2), "no room");
    engine.run([1, 2], Limit::epochs(2)).unwrap_err();
    assert_eq!(engine.run([3, 4], Limit::default()).unwrap(), Outcome::Finished);
    assert_eq!(engine.notes(), "1 2 3 4");
}

#[test]
fn an_error_while_the_epoch_is_to_end_ends_only_that_epoch() {
    let mut engine = diary();
    engine.at(ITERATION_COMPLETED.once(1), |cx| cx.terminate_epoch());
    engine.fail(ITERATION_COMPLETED.once(1), "no room");
    engine.at(ERROR, |cx| cx.recover());
    engine.note(EPOCH_COMPLETED, "end");
    engine.run([1, 2], Limit::epochs(2)).unwrap();
    assert_eq!(engine.notes(), "1 end 2 1 end");
}
