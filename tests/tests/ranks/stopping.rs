//! What one rank finds out stops them all at the same iteration.

use std::time::Duration;

use firebox::checkpoint::Saved;
use firebox::dist::Communicator;
use firebox::events::ITERATION_COMPLETED;
use firebox::handlers::{Checkpoint, EarlyStopping, NonFinite, StopOnNan, TimeLimit};
use firebox::{HostTensor, Limit, Loader, Outcome};

use crate::launch::{fails, passes};
use crate::line::{assert_same_on_all, loader, plain, points};

#[test]
fn early_stopping_goes_by_rank_zero_where_the_ranks_values_differ() {
    passes(&[3], |ours| {
        let mut trainer = plain(&ours)?.with(EarlyStopping::minimize("loss").patience(2))?;
        let best_epoch = [3, 1, 50][ours.rank()];
        trainer.on(ITERATION_COMPLETED, move |cx| {
            cx.set_metric("loss", cx.epoch().abs_diff(best_epoch) as f64);
            Ok(())
        })?;
        assert_eq!(trainer.run(loader(6, 3), Limit::epochs(20))?, Outcome::Terminated);
        assert_eq!(trainer.state().epoch(), 5);
        assert_same_on_all(&ours, trainer.termination_reason());
        Ok(())
    });
}

#[test]
fn the_time_limit_of_one_rank_ends_or_pauses_all() {
    passes(&[2], |ours| {
        let limit = [Duration::MAX, Duration::ZERO][ours.rank()];
        for (limit, outcome) in [
            (TimeLimit::stop_after(limit), Outcome::Terminated),
            (TimeLimit::pause_after(limit), Outcome::Interrupted),
        ] {
            let mut trainer = plain(&ours)?.with(limit)?;
            assert_eq!(trainer.run(loader(12, 2), Limit::epochs(2))?, outcome);
            assert_eq!(trainer.state().iteration(), 1);
        }
        Ok(())
    });
}

/// Rank 1 of 2 gets a NaN in the third iteration.
fn spoilt() -> Loader<(f64, f64), Vec<(f64, f64)>> {
    let mut points = points(12);
    points[5].1 = f64::NAN;
    Loader::new(points, 2)
}

#[test]
fn a_nan_on_one_rank_gives_all_the_same_error() {
    fails(2, "in the output of iteration 3 on rank 1", |ours| {
        let mut trainer = plain(&ours)?.with(StopOnNan::new(HostTensor::clone))?;
        let error = trainer.run(spoilt(), Limit::epochs(2)).unwrap_err();
        assert_eq!(error.find::<NonFinite>().map(NonFinite::iteration), Some(3), "{error}");
        Err(error)
    });
}

#[test]
fn a_nan_that_no_rank_has_read_yet_is_kept_out_of_the_checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let job = Communicator::run_threads(2, |ours| {
        let checkpoint = Checkpoint::in_dir(folder.path()).every(2).without_signals();
        let guard = StopOnNan::new(HostTensor::clone).read_every(100);
        plain(&ours)?.with(guard)?.with(checkpoint)?.run(spoilt(), Limit::epochs(2))
    });
    assert_eq!(job.unwrap_err().find::<NonFinite>().unwrap().iteration(), 3);
    assert_eq!(Saved::latest(folder.path()).unwrap().summary().iteration, 2);
}
