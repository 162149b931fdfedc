use firebox::events::ITERATION_COMPLETED;
use firebox::handlers::Checkpoint;
use firebox::{Limit, Outcome};

use crate::counter::{counter, failing_counter};
use crate::ending::Ending;
use crate::every_point::unbroken;
use crate::job::Job;
use crate::support::{assert_says, folder, listening, saved_iterations};

/// Runs `first` to its end, and checks that `second` then says `parts` and fires no event.
#[track_caller]
fn check_nothing_to_train(first: &Job, second: &Job, outcome: Outcome, parts: &[&str]) {
    let run = folder();
    assert_eq!(first.run(run.path()).unwrap(), outcome);
    let (ending, saved) = (Ending::of(run.path()), saved_iterations(&run));

    let mut trainer = second.trainer(run.path(), |_| Err("it trains".into())).unwrap();
    let (again, said) = listening(|| trainer.run(second.data(), second.limit));
    assert_eq!(again.unwrap(), outcome);
    assert_says(said, parts);
    assert_eq!(trainer.state().metrics().scalar("val/loss"), Some(ending.metrics["val/loss"]));
    assert!(trainer.user().learner.updates() > 0);
    Ending::of(run.path()).assert_is(&ending, "started again");
    assert_eq!(saved_iterations(&run), saved);
}

#[test]
fn a_run_says_from_where_it_resumes() {
    let run = folder();
    let checkpoint = || Checkpoint::in_dir(run.path()).every(4);
    let (_, said) = listening(|| failing_counter(checkpoint(), 10).run(1..=5, Limit::epochs(3)));
    assert_eq!(said, "");
    let (_, said) = listening(|| counter(checkpoint()).0.run(1..=5, Limit::epochs(3)).unwrap());
    assert_says(said, &["INFO", "resuming from iteration 8 in epoch 2", "-iteration-8"]);
}

#[test]
fn a_finished_run_says_so_and_does_not_train() {
    for limit in [Limit::epochs(3), Limit::iterations(12), Limit::iterations(10)] {
        let job = Job { limit, ..Job::default() };
        check_nothing_to_train(
            &job,
            &job,
            Outcome::Finished,
            &["this run finished at iteration 1"],
        );
    }
}

#[test]
fn a_run_that_stopped_early_says_why_and_does_not_train_under_any_limit() {
    let job = Job { stops_early: true, ..Job::default() };
    let longer = Job { limit: Limit::epochs(9), ..job.clone() };
    let parts = ["was stopped at iteration 8", "`val/loss` has not improved"];
    check_nothing_to_train(&job, &longer, Outcome::Terminated, &parts);
}

#[test]
fn a_higher_limit_extends_a_finished_run_to_the_longer_run() {
    for (short, long) in [
        (Limit::epochs(1), Limit::epochs(3)),
        (Limit::iterations(4), Limit::iterations(11)),
        (Limit::iterations(6), Limit::iterations(11)),
    ] {
        let (run, job) = (folder(), Job { accumulate: 2, limit: long, ..Job::default() });
        Job { limit: short, ..job.clone() }.run(run.path()).unwrap();
        job.run(run.path()).unwrap();
        let (extended, (_, expected, _)) = (Ending::of(run.path()), unbroken(&job));
        assert_eq!(extended.iteration, expected.iteration);
        assert_eq!(extended.metrics, expected.metrics, "{short:?}");
        assert_eq!(extended.json_lines, expected.json_lines, "{short:?}");
    }
}

#[test]
fn a_change_between_two_runs_of_one_engine_is_kept() {
    let run = folder();
    let (mut engine, _) = counter(Checkpoint::in_dir(run.path()));
    engine.run(1..=3, Limit::epochs(1)).unwrap();
    *engine.user_mut() += 100;
    engine.run(1..=3, Limit::epochs(2)).unwrap();
    assert_eq!(*engine.user(), 112);
}

#[test]
fn an_engine_that_failed_goes_back_to_its_checkpoint() {
    let run = folder();
    let (mut engine, _) = counter(Checkpoint::in_dir(run.path()).every(2));
    let fail_once = |cx: &mut firebox::Cx<'_, _, u64, u64, ()>| {
        cx.remove_this_handler();
        Err("the power is out".into())
    };
    engine.on(ITERATION_COMPLETED.once(5), fail_once).unwrap();
    engine.run(1..=10, Limit::epochs(1)).unwrap_err();
    engine.run(1..=10, Limit::epochs(1)).unwrap();
    assert_eq!((engine.state().restored_from(), *engine.user()), (Some(4), 55));
}

#[test]
fn a_paused_run_does_not_save_over_another_that_went_on() {
    let run = folder();
    let (mut paused, _) = counter(Checkpoint::in_dir(run.path()));
    let pause = |cx: &mut firebox::Cx<'_, _, u64, u64, ()>| {
        cx.interrupt();
        Ok(())
    };
    paused.on(ITERATION_COMPLETED.once(2), pause).unwrap();
    assert_eq!(paused.run(1..=5, Limit::epochs(1)).unwrap(), Outcome::Interrupted);
    counter(Checkpoint::in_dir(run.path())).0.run(1..=5, Limit::epochs(1)).unwrap();
    assert_says(paused.run_again(Limit::default()).unwrap_err(), &["another run has saved"]);
}
