//! Whether the logs or dumps that a checkpoint names are the resumed run's to change.
//!
//! A checkpoint cannot tell, because a copy of it says the same. So each folder of logs or dumps
//! ("records" here) notes the [`Address`] of the run that writes there, and a run that resumes
//! compares it with its own:
//!
//! | What was copied or moved | The records are |
//! |---|---|
//! | nothing, or checkpoints and records together | the resumed run's |
//! | the checkpoints, moved | the resumed run's |
//! | the checkpoints, copied | the original's, for as long as that has checkpoints |
//! | one checkpoint, as for a fork | the original's |

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::file::is_at;
use super::run::RunIdentity;
use crate::{Result, ensure};

/// The checkpoints of a run that is going on in this process.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    folder: PathBuf,
    is_fork: bool,
    /// Tells the folder from a new one of the same name. Not every platform can open a folder.
    opened: Option<Arc<File>>,
}

/// Where a run's checkpoints and a folder of its records were when it wrote there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    checkpoints: PathBuf,
    records: PathBuf,
}

impl Checkpoints {
    /// Notes which folder the run has now.
    pub fn of(run: &RunIdentity) -> Self {
        let opened = File::open(&run.folder).ok().map(Arc::new);
        Self { folder: run.folder.clone(), is_fork: run.is_fork, opened }
    }

    /// The folder, with links followed, in a form that can be saved.
    pub fn location(&self) -> PathBuf {
        location(&self.folder)
    }

    /// Fails if the folder has been removed, since the next run may have its place by now.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.opened.as_ref().is_none_or(|opened| is_at(opened, &self.folder)),
            "the run's folder {} was removed, and another run may be in its place",
            self.folder.display()
        );
        Ok(())
    }

    /// The address to store in the folder `records` while this run writes there.
    pub fn address(&self, records: &Path) -> Address {
        Address { checkpoints: self.location(), records: location(records) }
    }

    /// Whether the folder `records`, which the resumed checkpoint names, is this run's. `noted` is
    /// the address stored in that folder. firebox 0.1.0 stored none.
    pub fn owns(&self, records: &Path, noted: Option<&Address>) -> bool {
        let now = self.address(records);
        let Some(then) = noted else {
            return !self.is_fork || now.records.starts_with(&now.checkpoints);
        };
        let moved_along = then.checkpoints_beside(&now.records);
        if moved_along == now.checkpoints {
            return true;
        }
        // If the records are a copy, the original run still has its own and does not claim these.
        let are_copied = now.records != then.records && then.records.exists();
        let is_rival = |folder: &PathBuf| {
            *folder != now.checkpoints
                && !(are_copied && *folder == then.checkpoints)
                && has_checkpoints(folder)
        };
        (are_copied || !self.is_fork)
            && ![&moved_along, &then.checkpoints].into_iter().any(is_rival)
    }

    /// Like [`owns`](Self::owns), for a record that no copy takes along, such as one on a server.
    /// `saved_in` is the [`location`](Self::location) at which the checkpoint was taken, if known.
    pub fn owns_remote(&self, saved_in: Option<&Path>) -> bool {
        let is_copy = saved_in.is_some_and(|then| then != self.location() && has_checkpoints(then));
        !self.is_fork && !is_copy
    }
}

impl Address {
    /// Where the checkpoints are if they went along with the records to `records`.
    pub fn checkpoints_beside(&self, records: &Path) -> PathBuf {
        let pairs = self.records.components().zip(self.checkpoints.components());
        let shared = pairs.take_while(|(a, b)| a == b).count();
        let mut folder = records.to_owned();
        for _ in self.records.components().skip(shared) {
            folder.pop();
        }
        folder.extend(self.checkpoints.components().skip(shared));
        folder
    }
}

/// The absolute path with links followed. It is made Unicode, since serde refuses other paths.
fn location(folder: &Path) -> PathBuf {
    let resolved = folder.canonicalize().or_else(|_| path::absolute(folder));
    resolved.as_deref().unwrap_or(folder).to_string_lossy().into_owned().into()
}

fn has_checkpoints(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with("checkpoint-"))
}
