use firebox_core::Host;
use firebox_engine::{Engine, Limit};
use firebox_events::{COMPLETED, Counter, EPOCH_COMPLETED, Event, ITERATION_COMPLETED};

use crate::support::{Shorthand, diary, message};

const ODD: Event = Event::custom("odd");

/// The batches of `1..=9` on which a handler of `event.every(n)` runs, if odd batches fire it.
fn batches_heard(event: Event, n: u64) -> Vec<u32> {
    let mut engine = Engine::new(Host::new(), Vec::new(), |cx, batch: &u32| {
        if batch % 2 == 1 {
            cx.fire(event)?;
        }
        Ok(())
    });
    let handler = engine.on(event.every(n), |cx| {
        cx.user.extend(cx.batch());
        Ok(())
    });
    handler.unwrap();
    engine.run(1..=9, Limit::epochs(1)).unwrap();
    let first = std::mem::take(engine.user_mut());
    engine.run_again(Limit::epochs(1)).unwrap();
    assert_eq!(*engine.user(), first, "a run that starts over counts anew");
    first
}

#[test]
fn filters_on_a_custom_event_read_its_counter() {
    assert_eq!(batches_heard(ODD, 2), [3, 7]);
    assert_eq!(batches_heard(Event::custom_counted_by("odd", Counter::Iteration), 3), [3, 9]);
    assert_eq!(batches_heard(Event::custom_counted_by("odd", Counter::Epoch), 1), [1, 3, 5, 7, 9]);
}

#[test]
fn only_the_engine_fires_its_own_events() {
    let mut engine = diary();
    engine.on(ITERATION_COMPLETED, |cx| Ok(cx.fire(COMPLETED)?)).unwrap();
    let failure = message(engine.run([1], Limit::epochs(1)));
    assert!(failure.ends_with("only the engine can fire `completed`"));
}

#[test]
fn a_handler_that_fires_its_own_event_is_not_called_again() {
    let mut engine = diary();
    engine.at(ITERATION_COMPLETED | ODD, |cx| {
        cx.fire(ODD).unwrap();
        cx.user.push(cx.event().unwrap().to_string());
    });
    engine.note(ODD, "nested");
    engine.run([1], Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "1 nested iteration_completed");
}

#[test]
fn a_filter_of_zero_is_refused_on_attaching() {
    for trigger in [EPOCH_COMPLETED.every(0), COMPLETED | ODD.once(0), ODD.before(0)] {
        let failure = message(diary().on(trigger, |_| Ok(())));
        assert!(failure.starts_with("cannot attach `handler handlers.rs:"), "{failure}");
        assert!(failure.ends_with("must be 1 or more, not 0"), "{failure}");
    }
}

#[test]
fn a_predicate_filters_by_the_counter() {
    let mut engine = diary();
    engine.note(ITERATION_COMPLETED.when(u64::is_power_of_two), "!");
    engine.run(1..=5, Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "1 ! 2 ! 3 4 ! 5");
}

#[test]
fn a_union_calls_its_handler_once_when_two_members_match() {
    let mut engine = diary();
    engine.note(ITERATION_COMPLETED.every(2) | ITERATION_COMPLETED.after(3), "!");
    engine.run(1..=5, Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "1 2 ! 3 4 ! 5 !");
}

#[test]
fn a_handler_removed_in_a_nested_event_misses_the_outer_one() {
    let mut engine = diary();
    engine.at(ITERATION_COMPLETED.once(2), |cx| cx.fire(ODD).unwrap());
    let late = engine.note(ITERATION_COMPLETED, "late");
    engine.at(ODD, move |cx| assert!(cx.remove_handler(late) && !cx.remove_handler(late)));
    engine.run(1..=3, Limit::epochs(1)).unwrap();
    assert_eq!(engine.notes(), "1 late 2 3");
    assert!(!engine.remove_handler(late));
}

#[test]
fn handlers_can_borrow_from_around_the_engine() {
    let mut outputs = Vec::new();
    let mut engine = Engine::new(Host::new(), (), |_, batch: &u32| Ok(batch * 10));
    let handler = engine.on(ITERATION_COMPLETED, |cx| {
        outputs.extend(cx.output().copied());
        Ok(())
    });
    handler.unwrap();
    engine.run([1, 2], Limit::epochs(1)).unwrap();
    drop(engine);
    assert_eq!(outputs, [10, 20]);
}
