use std::sync::Mutex;

use firebox_dist::Communicator;
use firebox_engine::{Data, IntoData, Limit, Outcome};
use firebox_events::builtin::*;

use crate::support::{BAD, Shorthand, diary, message};

/// How often each event fires in five epochs, on each of three ranks.
fn counts(data: fn() -> Data<'static, u32>, length: u64) -> Vec<[usize; 9]> {
    let events = [
        STARTED,
        EPOCH_STARTED,
        GET_BATCH_STARTED,
        GET_BATCH_COMPLETED,
        ITERATION_STARTED,
        ITERATION_COMPLETED,
        DATA_EXHAUSTED,
        EPOCH_COMPLETED,
        COMPLETED,
    ];
    let counts = Communicator::run_threads(3, |communicator| {
        let mut engine = diary().with_communicator(communicator);
        for event in events {
            engine.note(event, event.name());
        }
        engine.run(data(), Limit::epochs(5).epoch_length(length))?;
        Ok(events.map(|event| engine.user().iter().filter(|&note| note == event.name()).count()))
    });
    counts.unwrap()
}

#[test]
fn each_rank_fires_the_events_of_a_lone_run() {
    let list = || (0..10).into_data();
    assert_eq!(counts(list, 10), [[1, 5, 50, 50, 50, 50, 4, 5, 1]; 3]);
    assert_eq!(counts(list, 5), [[1, 5, 25, 25, 25, 25, 2, 5, 1]; 3]);
    assert_eq!(counts(list, 15), [[1, 5, 75, 75, 75, 75, 7, 5, 1]; 3]);
    assert_eq!(counts(Data::none, 15), [[1, 5, 0, 0, 75, 75, 0, 5, 1]; 3]);
    assert_eq!(counts(|| Data::once(0..), 15), [[1, 5, 75, 75, 75, 75, 0, 5, 1]; 3]);
    assert_eq!(counts(|| Data::once(0..10), 2), [[1, 5, 10, 10, 10, 10, 0, 5, 1]; 3]);
}

#[test]
fn a_request_on_one_rank_holds_for_all_from_the_end_of_the_iteration() {
    let ends = Communicator::run_threads(2, |communicator| {
        let mut engine = diary().with_communicator(communicator);
        engine.on_rank(1, ITERATION_STARTED.once(2), |cx| {
            cx.terminate_because("enough");
            Ok(())
        })?;
        let outcome = engine.run(1..9, Limit::epochs(2))?;
        Ok((outcome, engine.notes(), engine.termination_reason().map(String::from)))
    });
    assert_eq!(ends.unwrap(), vec![(Outcome::Terminated, "1 2".into(), Some("enough".into())); 2]);
}

#[test]
fn an_error_on_one_rank_ends_the_others_with_its_message() {
    let failures = Mutex::new(Vec::new());
    let _ = Communicator::run_threads(2, |communicator| {
        let data = [1, if communicator.rank() == 1 { BAD } else { 2 }, 3];
        let failure = message(diary().with_communicator(communicator).run(data, Limit::epochs(1)));
        failures.lock().unwrap().push(failure.ends_with("a bad batch"));
        Ok(())
    });
    assert_eq!(failures.into_inner().unwrap(), [true; 2]);
}

#[test]
fn each_rank_has_its_own_random_numbers() {
    let draws = Communicator::run_threads(2, |communicator| {
        let mut engine = diary().with_communicator(communicator);
        engine.at(ITERATION_COMPLETED, |cx| {
            cx.user.extend([cx.backend().random(), cx.rng("a").uniform()].map(|n| n.to_string()));
        });
        engine.run([1], Limit::epochs(1)).map(|_| engine.into_user())
    });
    let [first, second] = draws.unwrap().try_into().unwrap();
    assert!(first[1] != second[1] && first[2] != second[2]);
}

#[test]
fn one_of_several_ranks_does_not_train_alone_by_mistake() {
    let failure = message(Communicator::run_threads(2, |_| diary().run([1], Limit::epochs(1))));
    assert!(failure.contains("one of 2 ranks, but its engine has no communicator"), "{failure}");
}
