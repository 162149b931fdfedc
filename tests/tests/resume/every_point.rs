//! Stops varied runs at every event and in every step, in every way, and resumes them.
//!
//! `FIREBOX_RESUME_JOBS=200` tries more runs than the default few.

use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::rc::Rc;

use firebox::{BoxError, Limit, Outcome, bail};

use crate::child::Task;
use crate::ending::Ending;
use crate::job::{Job, JobCx, Trainer};
use crate::support::{assert_says, folder};

/// Each way of stopping takes another `series`, which adds variety at no cost.
fn jobs(series: u64) -> impl Iterator<Item = Job> {
    let count = std::env::var("FIREBOX_RESUME_JOBS").map_or(6, |count| count.parse().unwrap());
    (series * count..(series + 1) * count).map(Job::varied)
}

/// How the job ends if nothing stops it, and how many points it passes.
pub(crate) fn unbroken(job: &Job) -> (Outcome, Ending, u64) {
    let (run, points) = (folder(), Rc::new(Cell::new(0)));
    let passed = points.clone();
    let trainer = job.trainer(run.path(), move |_| {
        passed.set(passed.get() + 1);
        Ok(())
    });
    let outcome = trainer.unwrap().run(job.data(), job.limit).unwrap();
    (outcome, Ending::of(run.path()), points.get())
}

/// `stop` runs the job in a folder, up to a point. The job is then simply run again.
pub(crate) fn check(job: &Job, stop: impl Fn(&Job, &Path, u64)) {
    let (outcome, ending, points) = unbroken(job);
    for point in 0..points {
        let (run, case) = (folder(), format!("stopped at point {point} of {job:?}"));
        stop(job, run.path(), point);
        assert_eq!(job.run(run.path()).expect(&case), outcome, "{case}");
        Ending::of(run.path()).assert_is(&ending, &case);
    }
}

fn trainer_that(
    act: fn(&mut JobCx<'_>) -> Result<(), BoxError>,
    job: &Job,
    run: &Path,
    point: u64,
) -> Trainer {
    let passed = Cell::new(0);
    let is_there = move || passed.replace(passed.get() + 1) == point;
    job.trainer(run, move |cx| if is_there() { act(cx) } else { Ok(()) }).unwrap()
}

fn save_and_pause(cx: &mut JobCx<'_>) -> Result<(), BoxError> {
    cx.request_snapshot();
    cx.interrupt();
    Ok(())
}

#[test]
fn an_error_at_any_point_changes_nothing() {
    for job in jobs(0) {
        check(&job, |job, run, point| {
            let mut trainer = trainer_that(|_| bail!("the power is out"), job, run, point);
            assert_says(trainer.run(job.data(), job.limit).unwrap_err(), &["the power is out"]);
        });
    }
}

#[test]
fn an_interrupt_at_any_point_changes_nothing() {
    for job in jobs(1) {
        check(&job, |job, run, point| {
            trainer_that(save_and_pause, job, run, point).run(job.data(), job.limit).unwrap();
        });
    }
}

#[test]
fn a_kill_at_any_point_changes_nothing() {
    for job in jobs(2) {
        check(&job, |job, run, point| {
            let task = Task::Raise { job: job.clone(), point, signal: libc::SIGKILL };
            let (status, said) = task.start(run).end();
            assert_eq!(status.signal(), Some(libc::SIGKILL), "{said}");
        });
    }
}

#[test]
fn a_pause_at_any_point_changes_nothing() {
    // With 2 an epoch's last iteration is logged, and must share its row with the validation.
    for log_every in [2, 3] {
        check(&Job { limit: Limit::epochs(2), log_every, ..Job::default() }, |job, run, point| {
            let mut trainer = trainer_that(save_and_pause, job, run, point);
            if trainer.run(job.data(), job.limit).unwrap() == Outcome::Interrupted {
                assert_eq!(trainer.run_again(job.limit).unwrap(), Outcome::Finished);
                assert_eq!(trainer.state().restored_from(), None);
            }
        });
    }
}

#[test]
fn a_run_that_is_stopped_after_every_iteration_changes_nothing() {
    for job in (0..3).flat_map(jobs) {
        let (run, (_, ending, _)) = (folder(), unbroken(&job));
        let run_one_iteration = || {
            let in_step =
                |cx: &mut JobCx<'_>| cx.event().map_or_else(|| save_and_pause(cx), |_| Ok(()));
            job.trainer(run.path(), in_step).unwrap().run(job.data(), job.limit).unwrap()
        };
        let pauses = (0..100).take_while(|_| run_one_iteration() == Outcome::Interrupted).count();
        assert!((2..100).contains(&pauses), "{pauses} pauses in {job:?}");
        Ending::of(run.path()).assert_is(&ending, &format!("{job:?}"));
    }
}

#[test]
fn each_series_has_jobs_that_finish_and_that_stop_early() {
    for series in 0..3 {
        let outcomes = Vec::from_iter(jobs(series).map(|job| unbroken(&job).0));
        assert!(outcomes.contains(&Outcome::Finished) && outcomes.contains(&Outcome::Terminated));
    }
}
