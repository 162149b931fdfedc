//! The run folder as an attachment has it: locked on rank 0 while `run` lasts. On the other ranks
//! each call here does nothing.

use std::path::{Path, PathBuf};

use firebox_checkpoint::internal::{self, Snapshot, Store};
use firebox_checkpoint::{Saved, Score, Summary};
use firebox_core::internal::run::RunIdentity;
use firebox_core::{Error, Record, Result, ensure, warning};
use firebox_dist::Communicator;
use firebox_engine::State;
use firebox_engine::internal::all_gather;
use firebox_journal::replay::Request;

use super::ranking::Ranking;

#[derive(Debug)]
pub(super) struct Storage {
    folder: PathBuf,
    pub(super) keep_last: usize,
    pub(super) milestones: Option<u64>,
    store: Option<Store>,
    /// The newest checkpoint when the last call of `run` returned.
    newest: Option<PathBuf>,
}

impl Storage {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, keep_last: 2, milestones: None, store: None, newest: None }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn is_open(&self) -> bool {
        self.store.is_some()
    }

    pub(super) fn open(&mut self, ranking: Option<&Ranking>) -> Result<()> {
        let fewest = ranking.map_or(self.keep_last, |ranking| ranking.count.min(self.keep_last));
        ensure!(fewest > 0, "the number of checkpoints to keep must be 1 or more, not 0");
        ensure!(!self.folder.as_os_str().is_empty(), "the checkpoints' folder has an empty name");
        ensure!(self.milestones != Some(0), "the density of milestones must be 1 or more, not 0");
        let store =
            Store::open(&self.folder)?.keep_last(self.keep_last).keep_milestones(self.milestones);
        // The process may change its directory while the run goes on.
        self.folder = store.folder().into();
        self.store = Some(match ranking {
            Some(Ranking { count, metric, goal }) => store.keep_best(*count, metric, *goal),
            None => store,
        });
        Ok(())
    }

    /// The folder was not locked during the pause, so another run may have gone on in it.
    pub(super) fn open_after_pause(&mut self, ranking: Option<&Ranking>) -> Result<()> {
        self.open(ranking)?;
        let newest = Saved::list(&self.folder)?.pop();
        ensure!(
            newest.is_none() || newest == self.newest,
            "another run has saved in {} while this one was paused",
            self.folder.display()
        );
        Ok(())
    }

    pub(super) fn note_newest(&mut self) -> Result<()> {
        self.newest = Saved::list(&self.folder)?.pop();
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.store = None;
    }

    /// Uses the store if this rank has it, and passes its warnings on.
    pub(super) fn with<V: Default>(
        &mut self,
        call: impl FnOnce(&mut Store) -> Result<V>,
    ) -> Result<V> {
        let Some(store) = &mut self.store else { return Ok(V::default()) };
        let result = call(store);
        store.take_warnings().iter().for_each(|message| warning!("{message}"));
        result
    }

    /// Which run this is. All ranks call this together, and learn it from rank 0.
    pub(super) fn identity(&mut self, communicator: &Communicator) -> Result<RunIdentity> {
        let own = self.with(|store| store.identity().map(|run| (run.id, run.is_fork)))?;
        let (id, is_fork) = all_gather(communicator, "run id", &own)?.swap_remove(0);
        let folder = std::path::absolute(&self.folder).unwrap_or_else(|_| self.folder.clone());
        Ok(RunIdentity { id, folder, is_fork })
    }

    /// The checkpoint that a replay begins with, which rank 0 reads without the lock.
    ///
    /// A program may hold several runs. The identity of the requested one gets the request's own path,
    /// by which `Replay` knows it. All ranks call this together.
    pub(super) fn look_back(
        &self,
        request: &Request,
        communicator: &Communicator,
    ) -> Result<(RunIdentity, Option<Snapshot>)> {
        let found = self.folder.canonicalize().ok().filter(|_| communicator.rank() == 0);
        let is_wanted = found.as_ref() == Some(&request.run);
        let before = request.iteration.filter(|_| is_wanted).unwrap_or(u64::MAX);
        let selected = found.map_or(Ok(None), |folder| internal::select_before(&folder, before))?;
        let folder = match all_gather(communicator, "replayed run", &is_wanted)?.swap_remove(0) {
            true => request.run.clone(),
            false => self.folder.clone(),
        };
        let identity = RunIdentity { id: String::new(), folder, is_fork: false };
        Ok((identity, selected.map(|(_, snapshot)| snapshot)))
    }

    pub(super) fn would_keep(&self, score: Score, state: &State) -> bool {
        let mut summary = internal::summary(state.iteration(), state.epoch());
        summary.score = Some(score);
        self.store.as_ref().is_some_and(|store| store.would_be_among_best(&summary))
    }

    pub(super) fn save(&mut self, summary: Summary, records: Vec<Record>) -> Result<()> {
        self.with(|store| store.save(Snapshot::new(summary, records)?))
    }

    /// Waits for the last save of a run, which must not end well without it.
    pub(super) fn wait_for_last(&mut self) -> Result<()> {
        let refusal = self.with(Store::refusal)?;
        refusal.map_or(Ok(()), |why| Err(Error::new(why).context("the run's work is not saved")))
    }
}
