mod best;
mod notice;
mod ranks;
mod signals;
mod spelling;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use firebox_checkpoint::internal::{self, Store};
use firebox_checkpoint::{Goal, Saved, Summary};
use firebox_core::{Backend, Context, Error, Persist, Record, Result, ensure, warning};
use firebox_engine::{Attachment, Cx, Outcome, Restored, Snapshot, Stage, Start, State};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED, STARTED, TERMINATE, Trigger,
};

use self::best::Best;
use self::signals::Watch;
use self::spelling::Spelling;
use crate::VALIDATION_COMPLETED;

/// The child of a rank's record that holds the user's state.
const USER: &str = "user";

/// Saves a run as it goes, and resumes it when the same program starts again.
///
/// A checkpoint holds the user's state, the loop, the position in the data and the state of every
/// attachment. One is taken when the run begins, when it ends, and on SIGINT, SIGTERM or SIGUSR1,
/// after which `run` returns [`Outcome::Interrupted`]. In between, the `every` methods and
/// [`on`](Self::on) add up; with none of them there is one after each epoch.
///
/// ```
/// use firebox_core::{Host, bail};
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Checkpoint;
///
/// # let temporary = tempfile::tempdir()?;
/// # let folder = temporary.path();
/// let train = |fails_at: u64| {
///     let mut engine = Engine::new(Host::new(), 0, |cx, batch: &u64| {
///         if cx.iteration() == fails_at {
///             bail!("the power is out");
///         }
///         Ok(*cx.user += batch)
///     });
///     engine.attach(Checkpoint::in_dir(folder).every(10).keep_last(3))?;
///     engine.run(1..=100, Limit::epochs(1))?;
///     Ok::<_, firebox_core::Error>((engine.state().restored_from(), *engine.user()))
/// };
/// assert!(train(57).is_err());
/// assert_eq!(train(0)?, (Some(50), 5050));
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// What it has to say, such as where a run resumed, is a `tracing` event. In a program with no
/// subscriber it goes to standard error.
#[derive(Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    trigger: Option<Trigger>,
    period: Option<Duration>,
    keep_last: usize,
    best: Option<Best>,
    catches_signals: bool,

    /// On rank 0, while `run` lasts.
    store: Option<Store>,
    watch: Option<Watch>,
    signal: Option<i32>,
    spelling: Spelling,
    last_save: Instant,
    /// On rank 0: the checkpoint that was restored, until the user has been told.
    origin: Option<Saved>,
    /// On rank 0: the newest checkpoint when the last call of `run` returned.
    newest: Option<PathBuf>,
    /// The iteration at which the last call of `run` finished or was terminated.
    ended_at: Option<u64>,
}

impl Checkpoint {
    /// Keeps the checkpoints in `folder`, which is created if need be. Logs can share it, but no
    /// second run can.
    pub fn in_dir(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            trigger: None,
            period: None,
            keep_last: 2,
            best: None,
            catches_signals: true,
            store: None,
            watch: None,
            signal: None,
            spelling: Spelling::default(),
            last_save: Instant::now(),
            origin: None,
            newest: None,
            ended_at: None,
        }
    }

    /// Saves after every `iterations` iterations.
    #[must_use]
    pub fn every(self, iterations: u64) -> Self {
        self.on(ITERATION_COMPLETED.every(iterations))
    }

    /// Saves after every `epochs` epochs.
    #[must_use]
    pub fn every_epochs(self, epochs: u64) -> Self {
        self.on(EPOCH_COMPLETED.every(epochs))
    }

    /// Saves once `period` has passed since the last save, by the clock of rank 0.
    #[must_use]
    pub fn every_duration(self, period: Duration) -> Self {
        Self { period: Some(period), ..self }
    }

    /// Saves when `trigger` matches: at the end of that iteration or epoch, or else of the next.
    #[must_use]
    pub fn on(self, trigger: impl Into<Trigger>) -> Self {
        Self { trigger: Some(self.trigger.unwrap_or_default() | trigger), ..self }
    }

    /// Keeps the last `count` checkpoints instead of 2. Saves at one iteration count as one.
    #[must_use]
    pub fn keep_last(self, count: usize) -> Self {
        Self { keep_last: count, ..self }
    }

    /// Also keeps the `count` checkpoints with the highest value of `metric`, and saves whenever a
    /// new value is among them. The weights of the very best are `best.safetensors` in the folder.
    ///
    /// A name that no metric has is an error, which comes after the first validation or epoch, once
    /// that work is saved. A handler that first publishes `metric` later than that makes the name
    /// known with [`Cx::remove_metric`] on `STARTED`.
    #[must_use]
    pub fn keep_highest(self, count: usize, metric: impl Into<String>) -> Self {
        Self { best: Some(Best::new(count, metric.into(), Goal::Maximize)), ..self }
    }

    /// Like [`keep_highest`](Self::keep_highest), for a metric such as a loss. A run is ranked by
    /// one metric, so the later of the two calls holds.
    #[must_use]
    pub fn keep_lowest(self, count: usize, metric: impl Into<String>) -> Self {
        Self { best: Some(Best::new(count, metric.into(), Goal::Minimize)), ..self }
    }

    /// Leaves signals to the program.
    #[must_use]
    pub fn without_signals(self) -> Self {
        Self { catches_signals: false, ..self }
    }

    /// The number of the signal that reached any rank during the last call of `run`. A program that
    /// it stopped usually exits with 128 plus this number.
    pub fn signal(&self) -> Option<i32> {
        self.signal
    }
}

impl Checkpoint {
    fn open(&mut self) -> Result<Store> {
        let fewest = self.best.as_ref().map_or(self.keep_last, |b| b.count.min(self.keep_last));
        ensure!(fewest > 0, "the number of checkpoints to keep must be 1 or more, not 0");
        ensure!(!self.folder.as_os_str().is_empty(), "the checkpoints' folder has an empty name");
        let store = Store::open(&self.folder)?.keep_last(self.keep_last);
        // The process may change its directory while the run goes on.
        self.folder = store.folder().into();
        Ok(match &self.best {
            Some(best) => store.keep_best(best.count, &best.metric, best.goal),
            None => store,
        })
    }

    /// The folder was not locked during the pause, so another run may have gone on in it.
    fn reopen(&mut self) -> Result<()> {
        self.store = Some(self.open()?);
        let newest = Saved::list(&self.folder)?.pop();
        ensure!(
            newest.is_none() || newest == self.newest,
            "another run has saved in {} while this one was paused",
            self.folder.display()
        );
        Ok(())
    }

    /// Uses the store if this rank has it, and passes its warnings on.
    fn with_store<V: Default>(&mut self, call: impl FnOnce(&mut Store) -> Result<V>) -> Result<V> {
        let Some(store) = &mut self.store else { return Ok(V::default()) };
        let result = call(store);
        store.take_warnings().iter().for_each(|message| warning!("{message}"));
        result
    }

    fn is_due<B, U, T, O>(&self, cx: &Cx<'_, B, U, T, O>) -> bool {
        let is_triggered = match &self.trigger {
            Some(trigger) => cx.matches(trigger),
            None => self.period.is_none() && cx.event() == Some(EPOCH_COMPLETED),
        };
        let is_overdue = |period| self.store.is_some() && self.last_save.elapsed() >= period;
        is_triggered || self.period.is_some_and(is_overdue)
    }

    fn has_new_best(&mut self, state: &State) -> Result<bool> {
        let (Some(best), Some(store)) = (&mut self.best, &self.store) else { return Ok(false) };
        best.advance(state);
        let Some(score) = best.score(state)? else { return Ok(false) };
        let mut summary = Summary::new(state.iteration(), state.epoch());
        summary.score = Some(score);
        Ok(store.would_be_among_best(&summary))
    }

    fn summary(&mut self, state: &State, snapshot: &Snapshot) -> Result<Summary> {
        let mut summary = Summary::new(state.iteration(), state.epoch());
        let readings = state.metrics().iter();
        summary.metrics =
            readings.filter_map(|(name, r)| Some((name.into(), r.value.as_scalar()?))).collect();
        summary.stopped = snapshot.outcome().map(|outcome| match (outcome, self.signal) {
            (Outcome::Finished, _) => "finished".into(),
            (Outcome::Interrupted, Some(signal)) => signals::name(signal).into(),
            (Outcome::Interrupted, None) => "interrupted".into(),
            _ => snapshot.reason().unwrap_or("terminated").into(),
        });
        if let Some(best) = &mut self.best {
            summary.score = best.score(state)?;
            best.advance(state);
        }
        Ok(summary)
    }

    fn caught_signal(&self) -> Option<i32> {
        self.signal.or_else(|| self.watch.as_ref()?.caught())
    }
}

impl<B: Backend, U: Persist, T, O> Attachment<B, U, T, O> for Checkpoint {
    fn name(&self) -> String {
        "checkpoint".into()
    }

    fn trigger(&self) -> Trigger {
        let chosen = self.trigger.clone().unwrap_or_default();
        let chosen = if self.best.is_some() { chosen | VALIDATION_COMPLETED } else { chosen };
        chosen | STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED | TERMINATE | COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Report
    }

    fn restore(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<Option<Restored>> {
        let (rank, size) = (cx.communicator().rank(), cx.communicator().size());
        if rank == 0 {
            self.store = Some(self.open()?);
        }
        let (origin, snapshot) = self.with_store(Store::resume)?.unzip();
        self.origin = origin;
        let Some(snapshot) = ranks::broadcast(cx.communicator(), snapshot)? else {
            return Ok(None);
        };

        let (summary, records) = (snapshot.summary(), snapshot.ranks());
        // The program may have changed its state on purpose between two runs of one engine.
        let is_own_end = self.ended_at == Some(summary.iteration)
            && cx.iteration() == summary.iteration
            && summary.stopped.is_some();
        let loaded = match records.len() == size {
            _ if is_own_end => Ok(()),
            true => records[rank].load_part(USER, cx.user),
            false => Record::load_part_from_ranks(&Vec::from_iter(records), rank, USER, cx.user),
        };
        loaded.context(|| {
            format!("cannot resume from the checkpoint in {}", self.folder.display())
        })?;
        Ok(Some(match records.len() == size {
            true => Restored::Own(records[rank].clone()),
            false => Restored::OtherRanks(records.to_vec()),
        }))
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        if self.store.is_none() && cx.communicator().rank() == 0 {
            self.reopen()?;
        }
        (self.signal, self.ended_at, self.last_save) = (None, None, Instant::now());
        self.spelling = Spelling::default();
        if let Some(best) = &mut self.best {
            best.advance(cx.state());
        }
        self.watch = self.catches_signals.then(Watch::start).transpose()?;
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.with_store(Store::poll)?;
        let mut saves = self.is_due(cx);
        if let (Some(best), Some(_)) = (&self.best, &self.store) {
            saves |= self.spelling.look(&best.metric, cx)?;
        }
        match cx.event() {
            Some(event) if event == STARTED => match self.origin.take() {
                Some(origin) => notice::resuming(&origin, cx.communicator().size()),
                // Without this one, a run that is killed early would not find its logs again.
                None => saves |= self.store.is_some(),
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
        let own = snapshot.record().clone().with_part(USER, cx.user)?;
        let (records, signal) = ranks::gather(cx.communicator(), own, self.signal)?;
        self.signal = signal;
        if self.store.is_some() {
            let whole = internal::Snapshot::new(self.summary(cx.state(), snapshot)?, records);
            self.with_store(|store| store.save(whole?))?;
        }
        // No rank may train before the first checkpoint is safe, or leave before the last is.
        if cx.iteration() == 0 || snapshot.outcome().is_some() {
            self.with_store(Store::wait)?;
            cx.communicator().barrier("checkpoint is safe")?;
        }
        self.last_save = Instant::now();
        self.spelling.note_save();
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        self.with_store(Store::wait)?;
        self.signal = self.caught_signal();
        let Ok(outcome) = outcome else { return Ok(()) };
        let has_ended = matches!(outcome, Outcome::Finished | Outcome::Terminated);
        self.ended_at = has_ended.then(|| cx.iteration());
        if self.store.is_none() {
            return Ok(());
        }
        self.newest = Saved::list(&self.folder)?.pop();
        match (&self.origin, self.signal, &self.best) {
            (Some(origin), ..) => notice::nothing_to_train(origin, outcome),
            (_, Some(signal), _) if !has_ended => notice::stopped_by(signal, cx.iteration()),
            (.., Some(best)) if has_ended => {
                self.spelling.finish(&best.metric, cx.state().metrics(), outcome)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn release(&mut self) {
        (self.store, self.watch, self.origin) = (None, None, None);
    }
}
