use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use firebox::checkpoint::Saved;
use firebox::handlers::Checkpoint;
use firebox::{Limit, Outcome};
use libc::{SIGINT, SIGTERM, SIGUSR1};

use crate::child::{Child, Task};
use crate::counter::counter;
use crate::every_point;
use crate::job::Job;
use crate::support::{assert_says, eventually, folder, saved_iterations, wait_for_checkpoint};

const SIGNALS: [(i32, &str); 3] = [(SIGINT, "SIGINT"), (SIGTERM, "SIGTERM"), (SIGUSR1, "SIGUSR1")];

/// A child in the middle of iteration 5, which has saved iteration 4.
pub(crate) fn in_mid_step(run: &std::path::Path, catches_signals: bool) -> Child {
    let mut child = Task::Wait { catches_signals }.start(run);
    child.until_waiting();
    wait_for_checkpoint(run, 4);
    child
}

#[test]
fn a_signal_finishes_the_step_saves_and_returns() {
    for (signal, name) in SIGNALS {
        let run = folder();
        let child = in_mid_step(run.path(), true);
        child.signal(signal);
        let (status, said) = child.end();
        assert!(status.success(), "{status}: {said}");

        let summary = Saved::latest(&run).unwrap().summary().clone();
        assert_eq!((summary.iteration, summary.stopped.as_deref()), (5, Some(name)));
        let stop = format!("{name} stopped the run at iteration 5");
        assert_says(said, &[&stop, &format!("Interrupted by Some({signal})")]);

        let (mut engine, _) = counter(Checkpoint::in_dir(run.path()));
        assert_eq!(engine.run(1..=10, Limit::epochs(1)).unwrap(), Outcome::Finished);
        assert_eq!((engine.state().restored_from(), *engine.user()), (Some(5), 55));
    }
}

#[test]
fn a_signal_at_any_point_changes_nothing() {
    every_point::check(&Job { limit: Limit::epochs(2), ..Job::default() }, |job, run, point| {
        let (status, said) =
            Task::Raise { job: job.clone(), point, signal: SIGTERM }.start(run).end();
        assert!(status.success(), "{status}: {said}");
        assert!(Saved::latest(run).unwrap().summary().stopped.is_some(), "at point {point}");
    });
}

#[test]
fn a_second_sigint_exits_at_once() {
    let run = folder();
    let mut child = in_mid_step(run.path(), true);
    // Signals that are pending together count as one, and a busy machine can keep them pending.
    eventually(|| {
        child.signal(SIGINT);
        std::thread::sleep(Duration::from_millis(50));
        child.has_ended()
    });
    assert_eq!(child.end().0.signal(), Some(SIGINT));
    assert_eq!(saved_iterations(&run), [2, 4]);
}

#[test]
fn signals_act_as_before_once_the_run_is_over() {
    for (signal, _) in SIGNALS {
        let run = folder();
        let mut child = in_mid_step(run.path(), true);
        child.let_go();
        child.until_waiting();
        child.signal(signal);
        eventually(|| child.has_ended());
        assert_eq!(child.end().0.signal(), Some(signal));
    }
}

#[test]
fn signals_can_be_left_to_the_program() {
    let run = folder();
    let mut child = in_mid_step(run.path(), false);
    child.signal(SIGTERM);
    eventually(|| child.has_ended());
    assert_eq!(child.end().0.signal(), Some(SIGTERM));
    assert_eq!(saved_iterations(&run), [2, 4]);
}
