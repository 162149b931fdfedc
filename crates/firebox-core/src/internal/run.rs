//! What tells one run from another, so that none writes into another's record.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::SystemTime;

/// A run that has checkpoints, as their folder knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunIdentity {
    /// It stays through every resume, and when the whole folder is moved or copied.
    pub id: String,
    /// The folder of the checkpoints, as an absolute path.
    pub folder: PathBuf,
    /// Whether the run goes on from a checkpoint that was copied from another run's folder. The logs
    /// and dumps which that checkpoint names are then the other run's.
    pub is_fork: bool,
}

/// An id that nothing else has, even in a run with the same seed.
pub fn unique_id() -> String {
    let half = || RandomState::new().hash_one((SystemTime::now(), std::process::id()));
    format!("{:016x}{:016x}", half(), half())
}
