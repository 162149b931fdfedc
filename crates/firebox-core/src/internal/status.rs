//! `.firebox-status`: how a run is doing, for those who only see its folder of logs.
//!
//! It is stored: fields may be added with a default, but never changed.

use std::fs::{File, TryLockError};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::owner::Address;

pub const FILE: &str = ".firebox-status";
/// The file that a live run keeps locked. [`FILE`] cannot hold the lock, as each write replaces it.
pub const LOCK: &str = ".firebox-live";
pub const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Finished,
    #[serde(rename = "stopped early")]
    StoppedEarly,
    Interrupted,
    Failed,
    /// Never written. A reader infers it when the file says `running` and the process is gone.
    Killed,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: u64,
    pub status: Status,
    /// Why it has stopped early or failed.
    pub reason: Option<String>,
    /// When this was written, in seconds since 1970.
    pub time: u64,
    /// The machine of the run. A reader on another one may not see the lock.
    pub host: Option<String>,
    pub iteration: u64,
    pub epoch: u64,
    /// From 0 to 1.
    pub progress: Option<f64>,
    pub seconds_left: Option<f64>,
    pub iterations_per_second: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub checkpoints: Option<Address>,
    /// The process's latest warnings.
    pub warnings: Vec<String>,
}

/// Whether a process holds the lock of the file at `path`. To find out, this holds it for a moment.
pub fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
