//! What the user is told. A run that resumes, skips a checkpoint or does not train must never do so
//! in silence.

use firebox_checkpoint::Saved;
use firebox_core::notice;
use firebox_engine::{Outcome, Snapshot};

use super::signals;

pub(super) fn resuming(origin: &Saved, ranks: usize) {
    let (summary, path) = (origin.summary(), origin.path().display());
    let change = match origin.ranks() {
        saved if saved == ranks => String::new(),
        saved => format!("; the number of ranks changes from {saved} to {ranks}"),
    };
    let (iteration, epoch) = (summary.iteration, summary.epoch);
    notice!("resuming from iteration {iteration} in epoch {epoch}: {path}{change}");
}

pub(super) fn nothing_to_train(origin: &Saved, outcome: Outcome) {
    let (summary, path) = (origin.summary(), origin.path().display());
    let iteration = summary.iteration;
    let why = match (outcome, &summary.stopped) {
        (Outcome::Finished, _) => {
            format!("finished at iteration {iteration}, and a higher limit would extend it")
        }
        (_, reason) => {
            format!("was stopped at iteration {iteration} ({})", reason.as_deref().unwrap_or("?"))
        }
    };
    notice!("nothing to train: this run {why}: {path}");
}

pub(super) fn stopped_by(signal: i32, iteration: u64) {
    let signal = signals::name(signal);
    notice!("{signal} stopped the run at iteration {iteration}; start it again to go on");
}

/// What a checkpoint's summary says of a run that stops there.
pub(super) fn why_stopped(snapshot: &Snapshot, signal: Option<i32>) -> Option<String> {
    let why = match (snapshot.outcome()?, signal) {
        (Outcome::Finished, _) => "finished",
        (Outcome::Interrupted, Some(signal)) => signals::name(signal),
        (Outcome::Interrupted, None) => "interrupted",
        _ => snapshot.reason().unwrap_or("terminated"),
    };
    Some(why.into())
}
