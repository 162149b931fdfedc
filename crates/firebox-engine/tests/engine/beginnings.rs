//! Whether a run starts over, goes on or is refused.

use firebox_core::Result;
use firebox_engine::{Counters, Data, Limit, Outcome, Refusal};
use firebox_events::{
    EPOCH_COMPLETED, EPOCH_STARTED, ERROR, GET_BATCH_COMPLETED, ITERATION_COMPLETED, STARTED,
};

use crate::support::{Shorthand, diary, message};

fn refusal<V: std::fmt::Debug>(result: Result<V>) -> Refusal {
    result.unwrap_err().find::<Refusal>().unwrap().clone()
}

#[test]
fn zero_is_refused_as_a_limit_and_as_a_length() {
    for limit in [Limit::epochs(0), Limit::iterations(0), Limit::epochs(1).epoch_length(0)] {
        assert_eq!(refusal(diary().run([1], limit)), Refusal::Zero);
        assert_eq!(refusal(diary().load_counters(Counters::at_iteration(0, limit))), Refusal::Zero);
    }
}

#[test]
fn a_run_refused_for_its_epoch_length_keeps_the_old_limit() {
    let mut engine = diary();
    engine.at(EPOCH_COMPLETED.once(1), |cx| cx.terminate());
    engine.run([1, 2], Limit::epochs(2)).unwrap();
    let refused = message(engine.run([1, 2], Limit::epochs(9).epoch_length(3)));
    assert_eq!(refused, "the run's epochs have 2 iterations, so it cannot go on with 3");
    assert_eq!(engine.state().max_epochs(), Some(2));
}

#[test]
fn starting_over_takes_a_new_epoch_length_and_inherits_none() {
    let mut engine = diary();
    engine.run([1, 2, 3], Limit::epochs(1)).unwrap();
    engine.run([1, 2, 3], Limit::epochs(1).epoch_length(2)).unwrap();
    assert_eq!(engine.notes(), "1 2 3 1 2");
    assert_eq!(refusal(engine.run(Data::none(), Limit::epochs(1))), Refusal::MissingEpochLength);
}

#[test]
fn starting_over_after_an_interrupt_is_no_error() {
    let mut engine = diary();
    engine.note(ERROR, "error");
    let pause = engine.at(ITERATION_COMPLETED, |cx| cx.interrupt());
    engine.run([1, 2], Limit::epochs(1)).unwrap();
    engine.remove_handler(pause);
    engine.reset();
    assert_eq!(engine.run([3, 4], Limit::epochs(1)).unwrap(), Outcome::Finished);
    assert_eq!(engine.notes(), "1 3 4");
}

#[test]
fn an_interrupted_run_keeps_its_data_wherever_it_paused() {
    for event in [STARTED, EPOCH_STARTED, ITERATION_COMPLETED] {
        let mut engine = diary();
        engine.at(event, |cx| {
            cx.interrupt();
            cx.remove_this_handler();
        });
        engine.run(Data::stream(|| [1, 2, 3]), Limit::epochs(1)).unwrap();
        engine.run([8, 9], Limit::epochs(1)).unwrap();
        assert_eq!(engine.notes(), "1 2 3", "paused on {event}");
    }
}

#[test]
fn an_iteration_limit_is_not_overshot_after_an_interrupt() {
    for event in [ITERATION_COMPLETED, GET_BATCH_COMPLETED] {
        let mut engine = diary();
        engine.at(event.once(2), |cx| cx.interrupt());
        engine.run(1..10, Limit::iterations(5)).unwrap();
        assert_eq!(engine.run_again(Limit::iterations(2)).unwrap(), Outcome::Finished);
        assert_eq!(engine.notes(), "1 2", "paused on {event}");
    }
}

#[test]
fn an_iteration_limit_on_a_stream_leaves_no_limit_of_epochs_behind() {
    let mut engine = diary();
    engine.run(Data::stream(|| [1, 2]), Limit::iterations(4)).unwrap();
    assert_eq!(engine.state().max_epochs(), None);
    engine.run_again(Limit::iterations(8)).unwrap();
    assert_eq!(engine.point(), (4, 8));
}

#[test]
fn setting_the_data_does_not_lengthen_the_first_epoch_of_a_resume() {
    let mut engine = diary();
    engine.at(STARTED, |cx| cx.set_data(11..15));
    engine.note(EPOCH_COMPLETED, "end");
    engine.load_counters(Counters::at_iteration(3, Limit::epochs(2).epoch_length(4))).unwrap();
    engine.run(1..5, Limit::default()).unwrap();
    assert_eq!(engine.notes(), "11 end 12 13 14 11 end");
}

#[test]
fn earlier_iterations_are_not_counted_into_a_length_that_is_learnt_later() {
    let mut engine = diary();
    engine.load_counters(Counters::at_iteration(2, Limit::epochs(1))).unwrap();
    engine.run(Data::stream(|| [1, 2, 3]), Limit::default()).unwrap();
    assert_eq!((engine.state().epoch_length(), engine.point()), (Some(3), (1, 5)));
}

#[test]
fn the_counters_of_an_empty_stream_can_be_loaded() {
    let mut first = diary();
    first.run(Data::stream(|| []), Limit::epochs(2)).unwrap();
    let mut second = diary();
    second.load_counters(first.counters()).unwrap();
    second.run([1], Limit::default()).unwrap();
    assert_eq!(second.notes(), "1 1");
}

#[test]
fn counters_that_no_run_could_go_on_from_are_refused() {
    let load = |counters| refusal(diary().load_counters(counters));
    assert_eq!(load(Counters::at_epoch(1, Limit::epochs(2))), Refusal::MissingEpochLength);
    assert_eq!(load(Counters::at_iteration(5, Limit::default())), Refusal::MissingLimit);
    let behind = load(Counters::at_iteration(5, Limit::iterations(4)));
    assert_eq!(behind.to_string(), "the limit is 4, but the run has already reached iteration 5");
}

#[test]
fn the_counters_of_a_reset_engine_start_over() {
    let mut engine = diary();
    engine.run([1], Limit::epochs(2)).unwrap();
    engine.reset();
    assert_eq!(engine.counters(), diary().counters());
}
