//! What the handles of a collection share: its members, and where its run stands.
//!
//! A collection is fresh until its first record, and then open until it is finalized. Loading makes
//! it adopted: it knows an earlier run's logs and has not touched them. Any record opens it again.

use std::sync::{Arc, Mutex, MutexGuard};

use firebox_core::internal::owner::Checkpoints;
use firebox_core::internal::probe::is_replay;
use firebox_core::{Result, warning};
use firebox_dist::World;

use super::known_hyperparams::KnownHyperparams;
use crate::aggregation::{PendingStep, Rules};
use crate::entry::Entry;
use crate::run_context::RunContext;
use crate::sync::lock;
use crate::{Failures, Hyperparams, Member, Status};

pub(crate) struct Shared {
    pub(super) members: Vec<Member>,
    pub(super) backlog_limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    rank: Rank,
    has_engine: bool,
    pub(super) run: RunContext,
    pub(super) phase: Phase,
    last_status: Option<Status>,
    /// Those that were logged before the run began, and whether they have yet to be sent.
    early_hyperparams: Hyperparams,
    has_waiting_hyperparams: bool,
    pub(super) known_hyperparams: KnownHyperparams,
    pub(super) rules: Rules,
    pub(super) pending: Option<PendingStep>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Rank {
    /// A collection may be built before its thread has a rank.
    #[default]
    Unknown,
    OfEnvironment(usize),
    OfEngine(usize),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Fresh,
    Adopted {
        is_finished: bool,
    },
    Open,
    Finalized(Status),
}

impl State {
    /// Always false in a replay, so that nothing reaches a logger there.
    fn is_rank_zero(&mut self) -> Result<bool> {
        if self.rank == Rank::Unknown {
            self.rank = Rank::OfEnvironment(World::current()?.rank());
        }
        Ok(matches!(self.rank, Rank::OfEnvironment(0) | Rank::OfEngine(0)) && !is_replay())
    }

    /// Whether the loggers must be opened before they can be flushed or finalized.
    pub(super) fn awaits_opening(&self) -> bool {
        match self.phase {
            Phase::Fresh => self.has_waiting_hyperparams,
            Phase::Adopted { is_finished } => !is_finished,
            Phase::Open | Phase::Finalized(_) => false,
        }
    }
}

impl Shared {
    pub(super) fn new(members: Vec<Member>, backlog_limit: usize) -> Self {
        Self { members, backlog_limit, state: Mutex::default() }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn on_rank_zero(&self) -> Result<Option<MutexGuard<'_, State>>> {
        let mut state = self.state();
        Ok(state.is_rank_zero()?.then_some(state))
    }

    pub(super) fn opened(&self) -> Result<Option<MutexGuard<'_, State>>> {
        let Some(mut state) = self.on_rank_zero()? else { return Ok(None) };
        self.open(&mut state);
        Ok(Some(state))
    }

    pub(crate) fn bind(&self) {
        self.state().has_engine = true;
    }

    pub(crate) fn attach(&self, rank: usize, checkpoints: Option<Checkpoints>, is_over: bool) {
        let mut state = self.state();
        if rank == 0 {
            state.run = RunContext { checkpoints, is_over };
            self.members.iter().for_each(|member| member.set_context(&state.run));
        } else if state.rank == Rank::OfEngine(0) {
            // Ranks on threads may share one collection.
            return;
        } else {
            self.members.iter().for_each(Member::stop);
        }
        state.rank = Rank::OfEngine(rank);
    }

    /// `later` together with those that were logged before the run began.
    pub(crate) fn with_early_hyperparams(&self, later: &Hyperparams) -> Hyperparams {
        let mut all = self.state().early_hyperparams.clone();
        all.merge(later);
        all
    }

    pub(crate) fn start(&self, hyperparams: &Hyperparams) -> Result<()> {
        let all = self.with_early_hyperparams(hyperparams);
        let Some(mut state) = self.on_rank_zero()? else { return Ok(()) };
        state.known_hyperparams.note_start(&all);
        self.open(&mut state);
        if !hyperparams.is_empty() {
            self.send_hyperparams(&mut state, hyperparams.clone());
        }
        Ok(())
    }

    pub(super) fn log_hyperparams(&self, hyperparams: Hyperparams) -> Result<()> {
        let mut state = self.state();
        let is_rank_zero = state.is_rank_zero()?;
        // They are kept on any rank, since an engine may yet say that this is rank 0.
        if state.phase == Phase::Fresh {
            state.early_hyperparams.merge(&hyperparams);
            state.has_waiting_hyperparams = true;
        } else if is_rank_zero {
            self.open(&mut state);
            self.send_hyperparams(&mut state, hyperparams);
        }
        Ok(())
    }

    pub(super) fn open(&self, state: &mut State) {
        if std::mem::replace(&mut state.phase, Phase::Open) != Phase::Open {
            self.members.iter().for_each(Member::open);
        }
        if std::mem::take(&mut state.has_waiting_hyperparams) {
            let early = state.early_hyperparams.clone();
            self.send_hyperparams(state, early);
        }
    }

    pub(super) fn send(&self, entry: Entry) {
        send_to(self.members.iter(), entry);
    }

    /// The files and the MLflow run of a run that is over keep the hyper-parameters that it was trained with.
    fn send_hyperparams(&self, state: &mut State, hyperparams: Hyperparams) {
        state.known_hyperparams.note(&hyperparams);
        let takes_them = |member: &&Member| !state.run.is_over || !member.takes_context();
        send_to(self.members.iter().filter(takes_them), Entry::Hyperparams(hyperparams));
    }

    pub(super) fn end_step(&self, state: &mut State) {
        if let Some(pending) = state.pending.take() {
            self.send(pending.reduce(&state.rules));
        }
    }

    pub(super) fn finalize(&self, status: Status) -> Result<()> {
        let Some(mut state) = self.on_rank_zero()? else { return Ok(()) };
        if matches!(state.phase, Phase::Finalized(_) | Phase::Adopted { is_finished: true }) {
            return Ok(());
        }
        if state.awaits_opening() {
            self.open(&mut state);
        }
        self.end_step(&mut state);
        (state.phase, state.last_status) = (Phase::Finalized(status), Some(status));
        state.run.is_over = false;
        Failures::check(self.members.iter().flat_map(|member| member.finalize(status)))
    }
}

fn send_to<'a>(members: impl Iterator<Item = &'a Member>, entry: Entry) {
    let (bytes, entry) = (entry.size(), Arc::new(entry));
    members.for_each(|member| member.send(&entry, bytes));
}

impl Drop for Shared {
    fn drop(&mut self) {
        let State { phase, last_status, has_engine, .. } = *self.state();
        self.state().has_waiting_hyperparams &= !has_engine;
        let status = last_status.filter(|_| !std::thread::panicking()).unwrap_or(Status::Failed);
        if matches!(phase, Phase::Fresh | Phase::Open)
            && let Err(error) = self.finalize(status)
        {
            warning!("cannot finalize the loggers that were dropped: {error}");
        }
    }
}
