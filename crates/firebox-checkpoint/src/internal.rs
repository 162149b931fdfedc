//! What the `Checkpoint` attachment and the `firebox` program need. It is no part of the public API.

pub use crate::history::{find_run_folder, is_run_folder, select_before, status};
pub use crate::snapshot::{Snapshot, USER};
pub use crate::store::Store;
pub use crate::weights::best_weights;
use crate::{Goal, Score, Summary};

/// A summary with only its counters set.
pub fn summary(iteration: u64, epoch: u64) -> Summary {
    Summary::new(iteration, epoch)
}

/// The `value` of `metric`. `basis` describes the data that it was measured on.
pub fn score(metric: &str, goal: Goal, value: f64, basis: Option<&str>) -> Score {
    Score { basis: basis.map(Into::into), ..Score::new(metric, goal, value) }
}
