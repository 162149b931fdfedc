//! Gathers each step's metrics into one row, and tells the loggers how the run ended.
//!
//! The first take of a step opens its row, and later takes add to it. The row is written when the
//! next iteration starts or the run ends, because no logger can add to a row that it has been given.
//! A checkpoint holds the open row.
//!
//! A pause holds the row back if its epoch or the run may still end at that step. Otherwise it
//! writes the row, which `paused_row` can take back after a pause between epochs.

use std::collections::BTreeSet;
use std::fmt;

use firebox_core::internal::owner::Checkpoints;
use firebox_core::internal::probe::is_replay;
use firebox_core::internal::status::Status as RunStatus;
use firebox_core::{Context, Error, Persist, Result, warning};
use firebox_engine::internal::{hyperparams, row_extras, run_identity, trains_nothing};
use firebox_engine::{Attachment, Cx, Outcome, Snapshot, Stage, Start, State};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, Event, ITERATION_COMPLETED, ITERATION_STARTED, TERMINATE, Trigger,
    UPDATE_COMPLETED,
};
use firebox_loggers::{Hyperparams, Loggers, Status, internal};
use serde::Serialize;

use super::paused_row::PausedRow;
use super::row;
use super::state::LogState;
use super::status::StatusFiles;
use super::triggers::{DEFAULT_INTERVAL, ROW_WANTED};
use crate::VALIDATION_COMPLETED;

/// Writes an engine's metrics to loggers, and tells them how each call of `run` ended.
///
/// It takes the metrics that are new every 20 iterations, after each epoch and validation, and at
/// the end. Only then is the device read. All that it takes within one iteration makes one row,
/// whose step is that iteration and which also has the `epoch`. If a metric called `step` is among
/// the new ones, they make a row of their own under that step.
///
/// A list is logged as `name/0`, `name/1` and so on, and a matrix as a text table. Either is left
/// out, with a warning, if it has more than 1,024 numbers. A table of up to 4,096 is logged as a text
/// and as `name/0/precision` and so on. A curve of any length is logged as a picture, as a text of at
/// most 101 of its points, and as its heights, such as `name/precision_at_0.9`.
///
/// A resume takes the logs back to its checkpoint, so each step is in them once. If the epoch or
/// the run may still end at the step of an interrupt, that row is written when the run goes on.
/// Unless a checkpoint has it, it is also written if this is dropped.
///
/// A pause between epochs writes its row. If the same engine goes on and more values come for that
/// step, the row is replaced. They make a second row if something else was logged in between, or if
/// a logger cannot remove a row, as MLflow's and your own cannot.
///
/// It never removes another run's rows: a fork gets logs of its own where it can, and a finished
/// run that is started again writes only what its logs lack. The loggers go by the engine's rank.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_events::EPOCH_COMPLETED;
/// use firebox_handlers::Log;
/// use firebox_loggers::{Loggers, MemoryLogger};
///
/// let loggers = Loggers::from(MemoryLogger::new());
/// let mut engine = Engine::new(Host::new(), (), |cx, &x: &f64| Ok(cx.set_metric("x", x)));
/// engine.attach(Log::to(&loggers).every(2))?;
///
/// // A handler logs texts, images and histograms through the same collection.
/// engine.on(EPOCH_COMPLETED, |cx| Ok(loggers.log_text(cx.iteration(), "note", "done")?))?;
/// engine.run([0.1, 0.2, 0.3], Limit::epochs(1))?;
///
/// let memory = loggers[0].with(|memory: &mut MemoryLogger| memory.clone())?;
/// assert_eq!(memory.series("x"), [(2, 0.2), (3, 0.3)]);
/// assert_eq!(memory.texts("note"), [(3, "done".into())]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Log {
    name: String,
    when: Trigger,
    hyperparams: Hyperparams,
    kept: LogState,
    /// The metrics that have been warned about for their size.
    left_out: BTreeSet<String>,
    last_event: Option<Event>,
    /// Whether a checkpoint has the open row of this pause.
    is_pause_saved: bool,
    /// From a pause between epochs until the next iteration.
    paused_row: Option<PausedRow>,
    /// What the loggers are told if this is dropped: in a run, or while it holds a row back.
    status_if_dropped: Option<Status>,
    /// On rank 0, during a run.
    status_files: Option<StatusFiles>,
}

impl Log {
    /// Logs to one logger or to a collection.
    pub fn to(loggers: impl Into<Loggers>) -> Self {
        Self {
            name: "log".into(),
            when: at_interval(DEFAULT_INTERVAL),
            hyperparams: Hyperparams::default(),
            kept: LogState::new(loggers.into()),
            left_out: BTreeSet::new(),
            last_event: None,
            is_pause_saved: false,
            paused_row: None,
            status_if_dropped: None,
            status_files: None,
        }
    }

    /// Logs every `iterations` iterations, and still after each epoch and validation.
    #[must_use]
    pub fn every(self, iterations: u64) -> Self {
        self.on(at_interval(iterations))
    }

    /// Like [`every`](Self::every), for updates of the engine's learner. A row's step is still its
    /// iteration.
    #[must_use]
    pub fn every_updates(self, updates: u64) -> Self {
        self.on(UPDATE_COMPLETED.every(updates) | EPOCH_COMPLETED | VALIDATION_COMPLETED)
    }

    /// Logs whenever `trigger` matches and at the end, in place of the default times.
    #[must_use]
    pub fn on(mut self, trigger: impl Into<Trigger>) -> Self {
        self.when = trigger.into();
        self
    }

    /// Logs the fields of a struct or the entries of a map when the run starts. A further call
    /// adds to them. Fails only if the value's own `Serialize` does.
    pub fn hyperparams(mut self, hyperparams: &(impl Serialize + ?Sized)) -> Result<Self> {
        self.hyperparams.merge(&Hyperparams::new(hyperparams)?);
        Ok(self)
    }

    /// Tells it apart from another `Log` of the same engine, which must have other loggers.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.name = format!("log {name}");
        self
    }

    /// The collection that it logs to.
    pub fn loggers(&self) -> &Loggers {
        &self.kept.loggers
    }

    /// Tells the loggers which rank and run they serve, and then gives them what was loaded.
    fn join<B, U, T, O>(&mut self, cx: &Cx<'_, B, U, T, O>, is_over: bool) -> Result<()> {
        let LogState { loggers, loaded_loggers, .. } = &mut self.kept;
        internal::attach(loggers, cx.communicator().rank(), run_identity(cx), is_over);
        let loaded = loaded_loggers.take().map_or(Ok(()), |record| loggers.load(&record));
        loaded.context(|| format!("cannot load `{}`", self.name))
    }

    fn take<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let (iteration, epoch) = (cx.iteration(), cx.epoch());
        let metrics = cx.metrics()?;
        let seen = std::mem::replace(&mut self.kept.seen, metrics.revision());
        let has_own_step = metrics.since(seen).any(|(name, _)| name == "step");
        if has_own_step || self.kept.row.step() != iteration {
            self.write()?;
        }
        if !has_own_step && metrics.since(seen).next().is_some() {
            self.reopen_paused_row(iteration)?;
        }
        for (name, reading) in metrics.since(seen) {
            if row::fits(&reading.value) {
                self.kept.row.set(iteration, name, reading.value.clone());
            } else if self.left_out.insert(name.into()) {
                let most = row::most_numbers(&reading.value);
                warning!("the metric `{name}` has over {most} numbers and is not logged");
            }
        }
        if has_own_step {
            return self.write();
        }
        self.kept.row.add_extra("epoch", epoch as f64);
        row_extras(cx).iter().for_each(|(name, &value)| self.kept.row.add_extra(name, value));
        Ok(())
    }

    fn reopen_paused_row(&mut self, step: u64) -> Result<()> {
        if let Some(paused) = self.take_paused_row().filter(|paused| paused.step() == step) {
            *self.kept.row = paused.take_back(&mut self.kept.loggers)?;
        }
        Ok(())
    }

    fn take_paused_row(&mut self) -> Option<PausedRow> {
        self.paused_row.take()?.if_still_last(&self.kept.loggers)
    }

    fn write(&mut self) -> Result<()> {
        std::mem::take(&mut *self.kept.row).write(&self.kept.loggers)
    }

    fn end(&mut self, status: Status) -> Result<()> {
        self.status_if_dropped = None;
        let written = self.write();
        let status = if written.is_ok() { status } else { Status::Failed };
        written.and(self.kept.loggers.finalize(status))
    }

    fn end_run(&mut self, state: &State, outcome: Result<Outcome, &Error>) -> Result<()> {
        let is_paused = matches!(outcome, Ok(Outcome::Interrupted));
        if is_paused && self.kept.row.is_open() && self.is_step_unfinished(state) {
            // No logger can add to a row that it has been given. A saved row is left to the resume,
            // which another engine may have done by the time this is dropped.
            self.status_if_dropped = (!self.is_pause_saved).then_some(Status::Interrupted);
            return self.kept.loggers.finalize(Status::Interrupted);
        }
        let is_between_epochs = is_paused && self.last_event == Some(EPOCH_COMPLETED);
        let paused = self.take_paused_row().filter(|_| is_paused).or_else(|| {
            is_between_epochs.then(|| PausedRow::new(&self.kept.row, &self.kept.loggers))?
        });
        self.end(match outcome {
            Ok(Outcome::Finished | Outcome::Terminated) => Status::Success,
            Ok(Outcome::Interrupted) => Status::Interrupted,
            _ => Status::Failed,
        })?;
        self.paused_row = paused.and_then(|paused| paused.caught_up(&self.kept.loggers));
        Ok(())
    }

    /// Whether a run that goes on from `state` may have more to do before its next iteration.
    fn is_step_unfinished(&self, state: &State) -> bool {
        let is_at_limit = state.total_iterations().is_some_and(|total| state.iteration() >= total);
        is_at_limit
            || match self.last_event {
                Some(event) if event == ITERATION_COMPLETED => {
                    state.epoch_length().is_none_or(|length| state.iteration_in_epoch() >= length)
                }
                Some(event) if event == EPOCH_COMPLETED => {
                    state.max_epochs() == Some(state.epoch())
                }
                _ => true,
            }
    }
}

fn at_interval(iterations: u64) -> Trigger {
    ITERATION_COMPLETED.every(iterations) | EPOCH_COMPLETED | VALIDATION_COMPLETED
}

impl<B, U, T, O> Attachment<B, U, T, O> for Log {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn trigger(&self) -> Trigger {
        self.when.clone()
            | ITERATION_STARTED
            | ITERATION_COMPLETED
            | EPOCH_COMPLETED
            | TERMINATE
            | COMPLETED
            | ROW_WANTED
    }

    fn stage(&self) -> Stage {
        Stage::Log
    }

    fn bind(&mut self, _: &B) -> Result<()> {
        internal::bind(&self.kept.loggers);
        Ok(())
    }

    fn resume(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.join(cx, false)
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        // Without a restore, a loaded state is that of a checkpoint which the engine refused.
        self.kept.loaded_loggers.take_if(|_| start != Start::Restored);
        self.join(cx, trains_nothing(cx))?;
        // The last run is still to be ended if it panicked, or if it was paused and is now given up.
        let is_over = |&status: &Status| status == Status::Failed || start == Start::Fresh;
        if let Some(status) = self.status_if_dropped.filter(is_over) {
            // A row that was loaded since is not that run's.
            let loaded = (start == Start::Restored).then(|| std::mem::take(&mut *self.kept.row));
            warn_if_failed(self.end(status));
            *self.kept.row = loaded.unwrap_or_default();
            // Finalizing has made the loggers forget whether this run is over.
            self.join(cx, trains_nothing(cx))?;
        }
        if start != Start::Continued {
            (self.last_event, self.paused_row) = (None, None);
        }
        if start == Start::Fresh {
            // Joining a resumed run, it must not log old values under a new step.
            self.kept.seen = if cx.iteration() == 0 { 0 } else { cx.state().metrics().revision() };
        }
        self.is_pause_saved = false;
        let all = internal::all_hyperparams(&self.kept.loggers, &self.hyperparams).flatten();
        hyperparams(cx).extend(all.into_iter().map(|(name, value)| (name, value.to_string())));
        let paused = self.take_paused_row();
        internal::start(&self.kept.loggers, &self.hyperparams)?;
        self.paused_row = paused.and_then(|paused| paused.caught_up(&self.kept.loggers));
        self.status_if_dropped = Some(Status::Failed);
        self.status_files = None;
        if cx.communicator().rank() == 0 && !trains_nothing(cx) && !is_replay() {
            let (folders, run) = (internal::folders(&self.kept.loggers), run_identity(cx));
            self.status_files =
                StatusFiles::start(folders, run.map(Checkpoints::of).as_ref(), cx.state());
        }
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let Some(event) = cx.event().filter(|_| cx.communicator().rank() == 0) else {
            return Ok(());
        };
        self.last_event = Some(event);
        if let Some(files) = self.status_files.as_ref().filter(|_| event == ITERATION_COMPLETED) {
            files.note(cx.state(), cx.batch_size().unwrap_or(0) * cx.communicator().size());
        }
        if event == ITERATION_STARTED {
            self.paused_row = None;
            if self.kept.row.is_open() {
                self.write()?;
            }
        }
        // A row that was begun in the middle of an event also gets what its later handlers publish.
        let is_due = self.kept.row.is_open()
            || [ROW_WANTED, TERMINATE, COMPLETED].contains(&event)
            || cx.matches(&self.when);
        if is_due {
            self.take(cx)?;
        }
        // Written before the last checkpoint, the row keeps its time if the run is started again.
        if event == COMPLETED { self.write() } else { Ok(()) }
    }

    fn keep(&mut self, _: &mut Cx<'_, B, U, T, O>, snapshot: &Snapshot) -> Result<()> {
        self.is_pause_saved = snapshot.outcome() == Some(Outcome::Interrupted);
        // The logs must not go back beyond the position that this checkpoint has.
        self.paused_row = None;
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        let ended = self.end_run(cx.state(), outcome);
        let Some(files) = self.status_files.take() else { return ended };
        files.note(cx.state(), 0);
        match outcome.and_then(|outcome| ended.as_ref().map(|()| outcome)) {
            Ok(Outcome::Finished) => files.end(RunStatus::Finished, None),
            Ok(Outcome::Interrupted) => files.end(RunStatus::Interrupted, None),
            Ok(Outcome::Terminated) => {
                files.end(RunStatus::StoppedEarly, cx.termination_reason().map(Into::into));
            }
            other => files.end(RunStatus::Failed, other.err().map(Error::to_string)),
        }
        ended
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.kept)
    }
}

/// The engine does not call `finish` after a panic, and a paused run may never go on.
impl Drop for Log {
    fn drop(&mut self) {
        if let Some(status) = self.status_if_dropped {
            warn_if_failed(self.end(status));
        }
    }
}

fn warn_if_failed(ended: Result<()>) {
    if let Err(error) = ended {
        warning!("cannot finalize the loggers of an unfinished run: {error}");
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("to", self.loggers()).field("on", &self.when).finish()
    }
}
