//! What a [`Checkpoint`] does at each call of its engine.
//!
//! A save flows one way. `handle` only asks for it. The engine then hands its snapshot to `keep`,
//! which adds the user's state, gathers the ranks' records and passes them to the store.

use firebox_checkpoint::Summary;
use firebox_checkpoint::internal::{self, Store, USER};
use firebox_core::internal::probe::is_replay;
use firebox_core::{Backend, Context, Error, Persist, Result, ensure};
use firebox_engine::internal::{Boxed, run_identity, set_run_identity, trains_nothing};
use firebox_engine::{Attachment, Cx, Outcome, Restored, Snapshot, Stage, Start, State};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED, STARTED, TERMINATE, Trigger,
};
use firebox_journal::replay::Request;

use super::name_check::NameCheck;
use super::restore::Selection;
use super::signals::SignalGuard;
use super::watchdog::Watchdog;
use super::{Checkpoint, gather, messages};
use crate::VALIDATION_COMPLETED;
use crate::replay::Replay;

impl<B: Backend, U: Persist, T, O> Attachment<B, U, T, O> for Checkpoint {
    fn name(&self) -> String {
        "checkpoint".into()
    }

    fn trigger(&self) -> Trigger {
        let chosen = self.cadence.trigger.clone().unwrap_or_default();
        let chosen = if self.ranking.is_some() { chosen | VALIDATION_COMPLETED } else { chosen };
        chosen | STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED | TERMINATE | COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Report
    }

    fn companion(&self) -> Result<Option<Boxed<B, U, T, O>>> {
        Ok(Request::from_env()?.map(|request| Box::new(Replay::new(request)) as _))
    }

    fn restore(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<Option<Restored>> {
        let communicator = cx.communicator().clone();
        let (identity, origin, snapshot) = match Request::from_env()? {
            Some(request) => {
                let (identity, snapshot) = self.storage.look_back(&request, &communicator)?;
                (identity, None, snapshot)
            }
            None => {
                if communicator.rank() == 0 {
                    self.storage.open(self.ranking.as_ref())?;
                }
                let (origin, snapshot) = self.storage.with(Store::select)?.unzip();
                (self.storage.identity(&communicator)?, origin, snapshot)
            }
        };
        set_run_identity(cx, identity);
        let Some(selection) = Selection::share(&communicator, snapshot)? else { return Ok(None) };

        let folder = self.storage.folder().display();
        let state = cx.state();
        let was_reset =
            state.max_epochs().or(state.max_iterations()).or(state.max_updates()).is_none();
        ensure!(
            !(was_reset && self.ended_at.is_some()),
            "the engine was reset, but {folder} holds the run that it has ended: give each fold, or \
             each new run, a `Checkpoint` with its own folder"
        );
        if !self.is_own_end(&selection, cx.state()) {
            let checked = selection.check(cx.user);
            checked.context(|| format!("cannot resume from the checkpoint in {folder}"))?;
        }
        let restored = selection.for_engine()?;
        let loads_user = !self.is_own_end(&selection, cx.state());
        (self.origin, self.selection) = (origin, Some((selection, loads_user)));
        Ok(Some(restored))
    }

    fn resume(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let Some((selection, loads_user)) = self.selection.take() else { return Ok(()) };
        let applied = selection.apply(loads_user.then_some(cx.user));
        applied.context(|| format!("in {}", self.storage.folder().display()))?;
        self.storage.with(Store::accept_selection)
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        // A replay opens no storage, so it saves nothing. It leaves signals alone.
        if is_replay() {
            return Ok(());
        }
        if !self.storage.is_open() && cx.communicator().rank() == 0 {
            self.storage.open_after_pause(self.ranking.as_ref())?;
        }
        if !trains_nothing(cx) {
            self.storage.with(Store::claim)?;
        }
        (self.signal, self.ended_at, self.name_check) = (None, None, NameCheck::default());
        self.cadence.restart_clock();
        if let Some(timeouts) = self.signal_timeouts {
            let guard = SignalGuard::start()?;
            self.watchers = Some((Watchdog::start(guard.listener(), timeouts)?, guard));
        }
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.storage.with(Store::poll)?;
        let mut saves = self.cadence.is_due(cx);
        if let Some(ranking) = self.ranking.as_ref().filter(|_| self.storage.is_open()) {
            saves |= self.name_check.look(&ranking.metric, cx)?;
        }
        match cx.event() {
            Some(event) if event == STARTED => match self.origin.take() {
                Some(origin) => {
                    messages::resuming(&origin, cx.communicator().size());
                    // A fork has logs of its own, which it must find again after an early kill.
                    saves |= run_identity(cx).is_some_and(|run| run.is_fork);
                }
                // Without this first save, a run that is killed early would not find its logs again.
                None => saves |= self.storage.is_open(),
            },
            Some(event) if event == TERMINATE || event == COMPLETED => saves = true,
            Some(event) if event == ITERATION_COMPLETED || event == EPOCH_COMPLETED => {}
            // Not a point where a run can be saved, and so not one to pause at.
            _ => {
                if saves {
                    cx.request_snapshot();
                }
                return Ok(());
            }
        }
        saves |= self.has_new_best(cx.state())?;
        self.signal = self.caught_signal();
        if self.signal.is_some() {
            cx.interrupt();
        }
        if saves || self.signal.is_some() {
            cx.request_snapshot();
        }
        Ok(())
    }

    fn keep(&mut self, cx: &mut Cx<'_, B, U, T, O>, snapshot: &Snapshot) -> Result<()> {
        self.set_saving(true);
        let saved = self.save(cx, snapshot);
        self.set_saving(false);
        saved?;
        self.cadence.restart_clock();
        self.name_check.note_save();
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        self.storage.with(Store::wait)?;
        self.signal = self.caught_signal();
        let Ok(outcome) = outcome else { return Ok(()) };
        let has_ended = matches!(outcome, Outcome::Finished | Outcome::Terminated);
        self.ended_at = has_ended.then(|| cx.iteration());
        if !self.storage.is_open() {
            return Ok(());
        }
        self.storage.note_newest()?;
        match (&self.origin, self.signal, &self.ranking) {
            (Some(origin), ..) => messages::nothing_to_train(origin, outcome),
            (_, Some(signal), _) if !has_ended => messages::stopped_by(signal, cx.iteration()),
            (.., Some(ranking)) if has_ended => {
                self.name_check.finish(&ranking.metric, cx.state().metrics(), outcome)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn release(&mut self) {
        (self.watchers, self.origin, self.selection) = (None, None, None);
        self.storage.close();
    }
}

impl Checkpoint {
    /// Whether this engine has just ended the selected run. The program may have changed its state
    /// on purpose since then, so that is not loaded.
    fn is_own_end(&self, Selection { summary, .. }: &Selection, state: &State) -> bool {
        self.ended_at == Some(summary.iteration)
            && state.iteration() == summary.iteration
            && summary.stopped.is_some()
    }

    fn has_new_best(&self, state: &State) -> Result<bool> {
        let ranking = self.ranking.as_ref().filter(|_| self.storage.is_open());
        let score = ranking.map_or(Ok(None), |ranking| ranking.candidate(state))?;
        Ok(score.is_some_and(|score| self.storage.would_keep(score, state)))
    }

    fn save<B, U: Persist, T, O>(
        &mut self,
        cx: &Cx<'_, B, U, T, O>,
        snapshot: &Snapshot,
    ) -> Result<()> {
        // Before the new state is taken, so that no more than one copy is ever held.
        self.storage.with(Store::wait)?;
        let communicator = cx.communicator();
        let own = snapshot.record().clone().with_part(USER, cx.user)?;
        let records = gather::records(communicator, own)?;
        self.signal = gather::signal(communicator, self.signal)?;
        if self.storage.is_open() {
            self.storage.save(self.summary(cx.state(), snapshot)?, records)?;
        }
        // No rank may train before the first checkpoint is safe, or leave before the last is.
        if snapshot.outcome().is_some() {
            self.storage.wait_for_last()?;
        } else if cx.iteration() == 0 || !self.saves_in_background {
            self.storage.with(Store::wait)?;
        } else {
            return Ok(());
        }
        communicator.barrier("checkpoint is safe")
    }

    fn summary(&self, state: &State, snapshot: &Snapshot) -> Result<Summary> {
        let mut summary = internal::summary(state.iteration(), state.epoch());
        let readings = state.metrics().iter();
        summary.metrics =
            readings.filter_map(|(name, r)| Some((name.into(), r.value.as_scalar()?))).collect();
        summary.stopped = messages::why_stopped(snapshot, self.signal);
        summary.score = self.ranking.as_ref().map_or(Ok(None), |ranking| ranking.score(state))?;
        Ok(summary)
    }

    fn caught_signal(&self) -> Option<i32> {
        self.signal.or_else(|| self.watchers.as_ref()?.1.listener().caught())
    }

    fn set_saving(&self, is_saving: bool) {
        if let Some((watchdog, _)) = &self.watchers {
            watchdog.set_saving(is_saving);
        }
    }
}
