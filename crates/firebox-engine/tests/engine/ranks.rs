use std::sync::Mutex;

use firebox_dist::Communicator;
use firebox_engine::{Limit, Outcome};
use firebox_events::ITERATION_STARTED;

use crate::support::{BAD, Shorthand, diary, message};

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
fn one_of_several_ranks_does_not_train_alone_by_mistake() {
    let failure = message(Communicator::run_threads(2, |_| diary().run([1], Limit::epochs(1))));
    assert!(failure.contains("one of 2 ranks, but its engine has no communicator"), "{failure}");
}
