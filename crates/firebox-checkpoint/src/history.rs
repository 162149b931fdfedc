//! Finds a run, its status and its earlier checkpoints. The run may be live, so nothing here keeps it
//! waiting or changes a file.

use std::path::{Path, PathBuf};

use firebox_core::internal::status::{Status, is_locked};
use firebox_core::{Context, Result, bail, warning};

use crate::Saved;
use crate::fault::is_damage;
use crate::names::{self, LOCK, RUN_ID};
use crate::snapshot::Snapshot;

/// How far below the folder that people name the checkpoints may be.
const MAX_DEPTH: usize = 3;

/// The one folder of checkpoints that is `path` or lies below it. It may have none left.
pub fn find_run_folder(path: &Path) -> Result<PathBuf> {
    let mut level =
        vec![path.canonicalize().context(|| format!("cannot open {}", path.display()))?];
    for _ in 0..=MAX_DEPTH {
        match &Vec::from_iter(level.iter().filter(|folder| is_run_folder(folder)))[..] {
            [] => level = level.iter().flat_map(|folder| subfolders(folder)).collect(),
            [only] => return Ok(only.into()),
            [first, second, ..] => bail!(
                "{} holds several runs, such as {} and {}: name one",
                path.display(),
                first.display(),
                second.display()
            ),
        }
    }
    bail!("there is no run with checkpoints in {}", path.display())
}

/// Whether a run has kept its checkpoints in `folder`.
pub fn is_run_folder(folder: &Path) -> bool {
    [LOCK, RUN_ID].iter().any(|name| folder.join(name).exists())
        || names::checkpoints_in(folder).is_ok_and(|found| !found.is_empty())
}

/// The status of the run in `folder`, and why it has stopped. `newest` is its newest checkpoint.
pub fn status(folder: &Path, newest: Option<&Saved>) -> (Status, Option<String>) {
    // The lock file holds the id of a process while that trains. Only a kill leaves the id behind.
    let lock = folder.join(LOCK);
    let is_signed = lock.metadata().is_ok_and(|file| file.len() > 0);
    let stopped = newest.and_then(|saved| saved.summary().stopped.clone());
    match stopped.as_deref() {
        _ if is_signed && is_locked(&lock) => (Status::Running, None),
        Some("finished") => (Status::Finished, None),
        Some("interrupted") => (Status::Interrupted, None),
        Some("SIGINT" | "SIGTERM" | "SIGUSR1") => (Status::Interrupted, stopped),
        Some(_) => (Status::StoppedEarly, stopped),
        None if is_signed => (Status::Killed, None),
        None if newest.is_some() && lock.exists() => (Status::Failed, None),
        None => (Status::Unknown, None),
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let children = folder.read_dir().into_iter().flatten().flatten().map(|child| child.path());
    let mut folders = Vec::from_iter(children.filter(|path| path.is_dir()));
    folders.sort();
    folders
}

/// The newest whole checkpoint from before `iteration`, verified and with its files open.
pub fn select_before(folder: &Path, iteration: u64) -> Result<Option<(Saved, Snapshot)>> {
    for path in names::checkpoints_in(folder)?.into_iter().rev() {
        let opened = Saved::open(&path).and_then(|saved| match saved.summary().iteration {
            saved_at if saved_at < iteration => Ok(Some((saved.snapshot()?, saved))),
            _ => Ok(None),
        });
        match opened {
            Ok(Some((snapshot, saved))) => return Ok(Some((saved, snapshot))),
            Ok(None) => {}
            // A live run has just deleted it.
            Err(_) if !path.exists() => {}
            Err(error) if is_damage(&error) => warning!("{error}; it is passed over"),
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}
