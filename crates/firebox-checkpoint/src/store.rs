use std::path::{Path, PathBuf};
use std::{fmt, mem};

use firebox_core::{Context, Result};

use crate::disk::Disk;
use crate::retention::{self, Retention};
use crate::shelf::Shelf;
use crate::snapshot::Snapshot;
use crate::writer::Writer;
use crate::{Goal, Saved, Summary};

/// The checkpoints of one run, in a folder that is locked for as long as this lives.
///
/// A thread writes each checkpoint, syncs it and commits it by one rename, and only then deletes
/// older ones. So the folder holds a whole checkpoint whenever the process or the disk fails.
pub struct Store {
    folder: PathBuf,
    retention: Retention,
    /// What the limit on the best applies to.
    ranked_by: Option<(String, Goal)>,
    writer: Writer,
    /// Of the checkpoints on disk and the one on its way there, oldest first.
    summaries: Vec<Summary>,
    warnings: Vec<String>,
}

impl Store {
    /// Locks a run folder, creating it if need be. Files that are not checkpoints can share it.
    ///
    /// Fails with a [`Fault`](crate::Fault) if another run is using it, or if it holds a checkpoint
    /// of a newer format.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let opening = || format!("cannot use `{}` as a run folder", folder.display());
        // The process may change its directory while the run goes on.
        let folder = std::path::absolute(folder).context(opening)?;
        let writer = Writer::start(Shelf::open(&folder, Disk::default())?)?;
        let (retention, ranked_by, summaries, warnings) = Default::default();
        let mut store = Self { folder, retention, ranked_by, writer, summaries, warnings };
        store.wait()?;
        Ok(store)
    }

    /// Keeps the checkpoints of the last `count` iterations that have one: 2 unless this is called,
    /// and never fewer than 1. Of several saves at one iteration, the last stands for all.
    #[must_use]
    pub fn keep_last(mut self, count: usize) -> Self {
        self.retention.last = count.max(1);
        self
    }

    /// Also keeps the `count` checkpoints with the best [`score`](Summary::score) by `metric`, and
    /// never fewer than 1. Checkpoints with any other score are all kept.
    #[must_use]
    pub fn keep_best(mut self, count: usize, metric: &str, goal: Goal) -> Self {
        self.retention.best = count.max(1);
        self.ranked_by = Some((metric.into(), goal));
        self
    }

    /// The run folder, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Reads the newest whole checkpoint, or returns `None` if there are no checkpoints.
    ///
    /// Damaged ones that are newer are renamed to `damaged-*`, with a warning. If all are damaged,
    /// that is an error and nothing changes.
    pub fn resume(&mut self) -> Result<Option<(Saved, Snapshot)>> {
        let found = self.idle()?.resume();
        self.wait()?;
        found
    }

    /// Starts to save `snapshot`, and returns without touching the disk.
    ///
    /// It first waits for the save before, which bounds the memory in use, and returns that one's
    /// error if it failed. If a tensor of the user's state that was finite in the last checkpoint
    /// holds a NaN or an infinity now, the snapshot is dropped with a warning.
    pub fn save(&mut self, snapshot: Snapshot) -> Result<()> {
        self.wait()?;
        self.summaries.push(snapshot.summary().clone());
        self.writer.save(snapshot, self.retention_in_force())
    }

    /// Waits until the last save is safe on disk, and returns its error if it failed.
    ///
    /// Dropping the store waits too, but has nowhere to report an error.
    pub fn wait(&mut self) -> Result<()> {
        self.idle().map(drop)
    }

    /// Like [`wait`](Self::wait) if a save has ended, and otherwise returns at once.
    pub fn poll(&mut self) -> Result<()> {
        if self.writer.has_returned()? { self.wait() } else { Ok(()) }
    }

    /// Whether a checkpoint with this summary would be kept for its score.
    pub fn would_be_among_best(&self, summary: &Summary) -> bool {
        let all: Vec<_> = self.summaries.iter().chain([summary]).collect();
        let mut best = retention::ranking(&all).into_iter().take(self.retention.best);
        summary.score.as_ref().is_some_and(|score| !score.value.is_nan())
            && best.any(|index| index == self.summaries.len())
    }

    /// Removes and returns what the user should be told, such as that a checkpoint was set aside.
    pub fn take_warnings(&mut self) -> Vec<String> {
        mem::take(&mut self.warnings)
    }

    /// Until a new metric has its first score, the ranking is still that of an earlier run.
    fn retention_in_force(&self) -> Retention {
        let newest = self.summaries.iter().rev().find_map(|summary| summary.score.as_ref());
        let is_ours = newest.map(|score| (score.metric.clone(), score.goal)) == self.ranked_by;
        if is_ours { self.retention } else { Retention { best: usize::MAX, ..self.retention } }
    }

    fn idle(&mut self) -> Result<&mut Shelf> {
        let (shelf, outcome) = self.writer.wait()?;
        self.summaries = shelf.summaries().into_iter().cloned().collect();
        self.warnings.append(&mut shelf.warnings);
        outcome.map(|()| shelf)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("folder", &self.folder).finish_non_exhaustive()
    }
}
