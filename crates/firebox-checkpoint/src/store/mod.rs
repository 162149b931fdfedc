//! The checkpoints of a live run.

mod disk;
mod identity;
mod lock;
mod run_folder;
mod stable_names;
mod writer;

use std::path::{Path, PathBuf};
use std::{fmt, mem};

use firebox_core::internal::run::RunIdentity;
use firebox_core::{Context, Result};

use self::disk::Disk;
use self::run_folder::{RunFolder, Save};
use self::writer::Writer;
use crate::retention::{self, Retention};
use crate::snapshot::Snapshot;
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
    /// The summaries of the checkpoints on disk and of the one being saved, oldest first.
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
        let writer = Writer::start(RunFolder::open(&folder, Disk::default())?)?;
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

    /// Also keeps the first checkpoint, and so many that no iteration is further from the one before it
    /// than its age divided by `density`.
    #[must_use]
    pub fn keep_milestones(mut self, density: Option<u64>) -> Self {
        self.retention.milestones = density;
        self
    }

    /// The run folder, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Finds and verifies the newest whole checkpoint, if there are any checkpoints. Its tensors stay
    /// in their files until they are fetched. Fails if all are damaged. This changes nothing.
    pub fn select(&mut self) -> Result<Option<(Saved, Snapshot)>> {
        self.idle()?.select()
    }

    /// Makes the [selected](Self::select) checkpoint the newest. Damaged ones that are newer are
    /// renamed to `damaged-*`, with a warning, and the stable names are put right.
    pub fn accept_selection(&mut self) -> Result<()> {
        let accepted = self.idle()?.accept_selection();
        self.wait().and(accepted)
    }

    /// Which run this is. Whether it is a fork is known once a checkpoint has been selected.
    pub fn identity(&mut self) -> Result<RunIdentity> {
        Ok(self.idle()?.identity())
    }

    /// Writes the ids of the run and of this process into the folder, as the first save also does.
    pub fn claim(&mut self) -> Result<()> {
        self.idle()?.claim()
    }

    /// Starts to save `snapshot`, and returns without touching the disk.
    ///
    /// It first waits for the save before, which bounds the memory in use, and returns that one's
    /// error if it failed. If the user's state has broken down since the last checkpoint, the
    /// snapshot is dropped with a warning; see [`refusal`](Self::refusal).
    pub fn save(&mut self, snapshot: Snapshot) -> Result<()> {
        self.wait()?;
        self.summaries.push(snapshot.summary().clone());
        let ranked_by = self.ranked_by.as_ref().map(|(metric, _)| metric.clone());
        self.writer.save(Save { snapshot, retention: self.retention_in_force(), ranked_by })
    }

    /// Waits for the last save, and says why it was dropped, if it was.
    pub fn refusal(&mut self) -> Result<Option<String>> {
        Ok(self.idle()?.refusal.clone())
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

    fn idle(&mut self) -> Result<&mut RunFolder> {
        let (folder, outcome) = self.writer.wait()?;
        self.summaries = folder.summaries().into_iter().cloned().collect();
        self.warnings.append(&mut folder.warnings);
        outcome.map(|()| folder)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("folder", &self.folder).finish_non_exhaustive()
    }
}
