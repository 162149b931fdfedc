//! Ranks as threads. Those under `mpirun` take the same path through the attachment.

use std::cell::Cell;
use std::path::Path;
use std::sync::{Arc, Mutex};

use firebox::checkpoint::{Saved, read_weights};
use firebox::dist::Communicator;
use firebox::events::SNAPSHOT_STARTED;
use firebox::{BoxError, Limit, Outcome, Result};

use crate::ending::Ending;
use crate::job::{Job, JobCx};
use crate::support::{assert_says, folder, saved_iterations};

fn on_ranks(
    ranks: usize,
    job: &Job,
    run: &Path,
    probe: impl Fn(&mut JobCx<'_>, u64) -> Result<(), BoxError> + Clone + Sync + 'static,
) -> Result<Vec<Outcome>> {
    Communicator::run_threads(ranks, |_| {
        let (probe, passed) = (probe.clone(), Cell::new(0));
        let probe = move |cx: &mut JobCx<'_>| probe(cx, passed.replace(passed.get() + 1));
        job.trainer(run, probe)?.run(job.data(), job.limit)
    })
}

fn to_the_end(ranks: usize, job: &Job, run: &Path) -> Ending {
    assert_eq!(on_ranks(ranks, job, run, |_, _| Ok(())).unwrap(), vec![Outcome::Finished; ranks]);
    Ending::of(run)
}

#[test]
fn a_rank_that_fails_at_any_point_changes_nothing() {
    let job = Job { limit: Limit::epochs(2), save_every: Some(2), ..Job::default() };
    let ending = to_the_end(2, &job, folder().path());
    for point in 0.. {
        let run = folder();
        let failed = on_ranks(2, &job, run.path(), move |cx, passed| {
            let fails = passed == point && cx.communicator().rank() as u64 == point % 2;
            if fails { Err("the power is out".into()) } else { Ok(()) }
        });
        let Err(error) = failed else {
            assert!(point > 40, "the run has only {point} points");
            break;
        };
        assert_says(error, &["the power is out"]);
        to_the_end(2, &job, run.path()).assert_is(&ending, &format!("point {point}"));
    }
}

#[test]
fn a_checkpoint_is_committed_only_when_every_rank_has_reached_it() {
    let (job, run) = (Job { save_every: Some(1), keep_last: 1, ..Job::default() }, folder());
    let failed = on_ranks(3, &job, run.path(), |cx, _| {
        match (cx.communicator().rank(), cx.iteration(), cx.event() == Some(SNAPSHOT_STARTED)) {
            (2, 3, true) => Err("the power is out".into()),
            _ => Ok(()),
        }
    });
    assert_says(failed.unwrap_err(), &["the power is out"]);
    assert_eq!(saved_iterations(&run), [2]);
    assert_eq!(Saved::latest(&run).unwrap().ranks(), 3);
}

#[test]
fn the_clock_of_one_rank_saves_all() {
    let job = Job { saves_by_time: true, keep_last: 99, limit: Limit::epochs(1), ..Job::default() };
    let run = folder();
    to_the_end(2, &job, run.path());
    let mut saved = saved_iterations(&run);
    saved.dedup();
    assert_eq!(saved, [0, 1, 2, 3, 4]);
}

#[test]
fn a_refusal_reaches_every_rank() {
    let run = folder();
    to_the_end(2, &Job::default(), run.path());
    let refused = on_ranks(2, &Job { seed: 8, ..Job::default() }, run.path(), |_, _| Ok(()));
    assert_says(refused.unwrap_err(), &["seed 7, not 8"]);
}

/// Runs one leg on each number of ranks, which the last rank pauses after the given iteration.
/// Returns each sample with its iteration, and the slope and the validation loss at the end.
fn in_legs(legs: &[(usize, u64)]) -> (Vec<(u64, u64)>, [f64; 2]) {
    // Each rank draws its own noise, which is why there is none here.
    let job = Job { noise: 0.0, items: 18, batch_size: 6, accumulate: 2, ..Job::default() };
    let (run, samples) = (folder(), Arc::new(Mutex::new(Vec::new())));
    for &(ranks, until) in legs {
        let samples = samples.clone();
        let outcomes = on_ranks(ranks, &job, run.path(), move |cx, _| {
            if let (None, Some(batch)) = (cx.event(), cx.batch()) {
                samples
                    .lock()
                    .unwrap()
                    .extend(batch.iter().map(|p| (cx.iteration(), p.0.to_bits())));
                if cx.iteration() == until && cx.communicator().rank() == ranks - 1 {
                    cx.request_snapshot();
                    cx.interrupt();
                }
            }
            Ok(())
        });
        let outcome = if until == u64::MAX { Outcome::Finished } else { Outcome::Interrupted };
        assert_eq!(outcomes.unwrap(), vec![outcome; ranks]);
    }
    let mut samples = samples.lock().unwrap().clone();
    samples.sort_unstable();
    let slope = read_weights(&run).unwrap()["learner.slope"].to_scalar().unwrap();
    (samples, [slope, Ending::of(run.path()).metrics["val/loss"]])
}

#[test]
fn a_run_resumes_on_another_number_of_ranks_with_each_sample_once() {
    let (samples, results) = in_legs(&[(1, u64::MAX)]);
    assert_eq!(samples.len(), 3 * 18);
    for legs in [[(2, 1), (3, 5), (1, u64::MAX)], [(1, 4), (3, 7), (2, u64::MAX)]] {
        let (resumed_samples, resumed_results) = in_legs(&legs);
        assert_eq!(resumed_samples, samples, "{legs:?}");
        for (resumed, expected) in resumed_results.iter().zip(results) {
            assert!((resumed - expected).abs() < 1e-12, "{legs:?}: {resumed} and {expected}");
        }
    }
}
