//! The thread that carries records from a backlog to one logger.
//!
//! A sender adds to the backlog and returns. The thread delivers the records, and about once a
//! second it commits: it flushes the logger, takes its mark and frees what is now durable.
//!
//! When the backlog is full, the sender waits for a commit, so a slow logger slows the program and
//! loses nothing. It does not wait for a logger that is away: one whose last flush failed, or that
//! has not returned from a call within [`PATIENCE`]. Only then are records dropped, and counted.
//! So that a slow logger is not taken for one that hangs, each commit is given only as many records
//! as the ones before have shown it can flush in a few seconds.
//!
//! Any thread that holds the logger may deliver and commit. The state's lock is taken second and is
//! never held during a call into the logger.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use firebox_core::internal::panic::error_of_panic;
use firebox_core::{Error, Record, Result, notice, warning};

use super::backlog::Backlog;
use crate::entry::Entry;
use crate::sync::lock;
use crate::{Failure, Logger, Status, built_in};

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);
const SMALLEST_BATCH: usize = 64 << 10;

/// All that the thread shares with the senders.
pub(super) struct LoggerThread {
    pub(super) index: usize,
    pub(super) kind: &'static str,
    /// Whether the logger has a [`run_context`](built_in::run_context).
    pub(super) takes_context: bool,
    pub(super) can_remove_rows: bool,
    backlog_limit: usize,
    patience: Duration,
    logger: Mutex<Box<dyn Logger>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) description: Description,
    /// Where the logger stood before the backlog.
    mark: Option<Record>,
    pub(super) backlog: Backlog,
    pub(super) is_open: bool,
    /// Whether someone is waiting for a commit.
    is_awaited: bool,
    /// Whether the thread is going to wake by itself, for the next flush.
    owes_flush: bool,
    /// How many calls the logger has returned from, and how many when a sender gave up on it.
    calls: u64,
    stalled_at: Option<u64>,
    /// Why the last flush failed.
    flush_error: Option<Arc<Error>>,
    refused: Option<Failure>,
    dropped: Option<Failure>,
}

impl State {
    fn is_away(&self) -> bool {
        self.flush_error.is_some() || self.stalled_at == Some(self.calls)
    }

    /// A logger that cannot flush is given everything, to write when it can.
    fn has_full_batch(&self, batch: usize) -> bool {
        self.flush_error.is_none() && self.backlog.delivered_bytes() >= batch
    }
}

/// A copy of what the logger says about itself, which can be read while it is busy.
#[derive(Default)]
pub(super) struct Description {
    pub(super) name: String,
    pub(super) version: Option<String>,
    pub(super) save_dir: Option<PathBuf>,
}

impl Description {
    fn of(logger: &dyn Logger) -> Self {
        Self { name: logger.name(), version: logger.version(), save_dir: logger.save_dir() }
    }
}

impl LoggerThread {
    pub(super) fn new(index: usize, mut logger: Box<dyn Logger>, backlog_limit: usize) -> Self {
        Self {
            index,
            kind: logger.kind(),
            takes_context: built_in::run_context(&mut *logger).is_some(),
            can_remove_rows: built_in::can_remove_rows(&mut *logger),
            backlog_limit,
            patience: PATIENCE,
            state: State { description: Description::of(&*logger), ..State::default() }.into(),
            logger: logger.into(),
            changed: Condvar::new(),
        }
    }

    pub(super) fn logger(&self) -> MutexGuard<'_, Box<dyn Logger>> {
        lock(&self.logger)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn send(&self, entry: &Arc<Entry>, bytes: usize) {
        let (mut state, limit) = (self.state(), self.backlog_limit);
        while !state.backlog.has_room(bytes, limit) {
            if state.is_away() {
                let error = || Error::new(format!("it fell more than {limit} bytes behind"));
                return self.count_loss(&mut state.dropped, error);
            }
            let calls = state.calls;
            state = self.await_commit(state, Instant::now() + self.patience, |state| {
                state.flush_error.is_some() || state.backlog.has_room(bytes, limit)
            });
            state.stalled_at = Some(calls);
        }
        state.backlog.push(entry.clone(), bytes);
        // Waking the thread is a system call, and a logger with a mark writes only when flushed.
        let can_wait = state.owes_flush && state.mark.is_some();
        drop(state);
        if !can_wait {
            self.changed.notify_all();
        }
    }

    pub(super) fn open(&self) {
        let mut logger = self.logger();
        let opened = guarded(|| logger.open());
        // Records that an earlier flush failed to write still lie after the old mark.
        let holds_records = self.state().backlog.delivered_bytes() > 0;
        // Its mark lets a file logger know its rows later, even if it has no folder yet.
        if !holds_records && (opened.is_ok() || self.takes_context) {
            self.take_mark(&**logger);
        }
        if let Err(error) = opened {
            self.note_flush_error(error);
        }
        self.state().is_open = true;
    }

    pub(super) fn stop(&self) {
        self.state().is_open = false;
        self.changed.notify_all();
    }

    /// The body of the thread.
    pub(super) fn run(&self) {
        let (mut flush_at, mut owes_flush, mut batch) = (Instant::now(), true, SMALLEST_BATCH);
        loop {
            let state = self.wait(self.state(), owes_flush.then_some(flush_at), |state| {
                // Another thread may have delivered the records, which still need their flush.
                let has_work = match state.owes_flush {
                    true => state.backlog.next().is_some(),
                    false => !state.backlog.is_empty(),
                };
                !state.is_open || state.is_awaited || has_work
            });
            if !state.is_open {
                return;
            }
            drop(state);
            let mut logger = self.logger();
            let is_awaited = std::mem::take(&mut self.state().is_awaited);
            let deadline = Instant::now() + FLUSH_INTERVAL;
            self.deliver_until(&mut **logger, |state| {
                state.has_full_batch(batch) || Instant::now() >= deadline
            });
            let (is_full, began) = (self.state().has_full_batch(batch), Instant::now());
            if is_awaited || is_full || began >= flush_at {
                self.commit(&mut **logger);
                flush_at = Instant::now() + FLUSH_INTERVAL;
                if began.elapsed() > self.patience / 8 {
                    batch = SMALLEST_BATCH.max(batch / 2);
                } else if is_full {
                    batch = batch.saturating_mul(2);
                }
            }
            let mut state = self.state();
            owes_flush = !state.backlog.is_empty() || state.flush_error.is_some();
            state.owes_flush = owes_flush;
        }
    }

    /// Asks the thread to commit now, and waits until `is_enough` or the deadline.
    fn await_commit<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        deadline: Instant,
        is_enough: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        state.is_awaited = true;
        self.changed.notify_all();
        self.wait(state, Some(deadline), is_enough)
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        deadline: Option<Instant>,
        until: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waits = |state: &mut State| !until(state);
        let Some(deadline) = deadline else {
            return self.changed.wait_while(state, waits).unwrap_or_else(PoisonError::into_inner);
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(state, left, waits);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Gives the logger all the records that it has not had.
    pub(super) fn deliver(&self, logger: &mut dyn Logger) {
        self.deliver_until(logger, |_| false);
    }

    fn deliver_until(&self, logger: &mut dyn Logger, is_enough: impl Fn(&State) -> bool) {
        let mut state = self.state();
        while let Some(entry) = state.backlog.next().filter(|_| !is_enough(&state)).cloned() {
            drop(state);
            let logged = guarded(|| entry.deliver(logger));
            state = self.state();
            state.calls += 1;
            state.backlog.advance();
            if let Err(error) = logged {
                self.count_loss(&mut state.refused, || error);
            }
        }
    }

    /// Flushes the logger and moves the mark past what it has been given.
    pub(super) fn commit(&self, logger: &mut dyn Logger) {
        match guarded(|| logger.flush()) {
            Ok(()) => self.take_mark(logger),
            Err(error) => self.note_flush_error(error),
        }
    }

    fn take_mark(&self, logger: &dyn Logger) {
        let (mark, description) = match guarded(|| Ok((logger.save()?, Description::of(logger)))) {
            Ok(taken) => taken,
            Err(error) => return self.note_flush_error(error),
        };
        let mut state = self.state();
        (state.mark, state.description) = (mark, description);
        state.calls += 1;
        state.backlog.remove_delivered();
        if state.flush_error.take().is_some() {
            notice!("the {} logger writes again", self.kind);
        }
        self.changed.notify_all();
    }

    fn note_flush_error(&self, error: Error) {
        let error = Arc::new(error);
        if self.state().flush_error.replace(error.clone()).is_none() {
            warning!("the {} logger cannot write and will keep trying: {error}", self.kind);
        }
        self.changed.notify_all();
    }

    fn count_loss(&self, tally: &mut Option<Failure>, cause: impl FnOnce() -> Error) {
        let failure = tally.get_or_insert_with(|| {
            let error = cause();
            warning!("the {} logger is losing records: {error}", self.kind);
            self.failure(0, error.into())
        });
        failure.missing += 1;
    }

    fn failure(&self, missing: usize, error: Arc<Error>) -> Failure {
        Failure { index: self.index, kind: self.kind, missing: missing as u64, error }
    }

    pub(super) fn failures(&self) -> Vec<Failure> {
        let state = self.state();
        let waiting = state.flush_error.clone().map(|e| self.failure(state.backlog.len(), e));
        [waiting, state.refused.clone(), state.dropped.clone()].into_iter().flatten().collect()
    }

    /// Ends the run, and with it the count of its lost records.
    pub(super) fn finalize(&self, status: Status) -> Option<Failure> {
        let mut logger = self.logger();
        let finalized = guarded(|| logger.finalize(status));
        let mut state = self.state();
        (state.refused, state.dropped) = (None, None);
        let error = finalized.err()?;
        let known = state.flush_error.as_ref().map(ToString::to_string);
        (known != Some(error.to_string())).then(|| self.failure(0, error.into()))
    }

    pub(super) fn snapshot(&self, deadline: Instant) -> (Option<Record>, Vec<Arc<Entry>>) {
        let is_settled = |state: &State| {
            state.mark.is_some() || state.backlog.is_empty() || state.is_away() || !state.is_open
        };
        let mut state = self.state();
        if !is_settled(&state) {
            state = self.await_commit(state, deadline, is_settled);
        }
        (state.mark.clone(), state.backlog.to_vec())
    }

    pub(super) fn restore(&self, mark: Option<&Record>, entries: Vec<Entry>) -> Result<()> {
        let mut logger = self.logger();
        mark.map_or(Ok(()), |mark| logger.load(mark))?;
        let mut backlog = Backlog::default();
        for entry in entries {
            let bytes = entry.size();
            backlog.push(entry.into(), bytes);
        }
        let description = Description::of(&**logger);
        *self.state() = State { description, mark: mark.cloned(), backlog, ..State::default() };
        Ok(())
    }
}

/// A panic on the logger's thread would reach nobody, so it becomes that logger's failure.
fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(error_of_panic)?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MemoryLogger, Stamp};

    #[test]
    fn a_logger_that_hangs_is_waited_for_once_and_again_when_it_is_back() {
        let patience = Duration::from_millis(10);
        let hanging =
            LoggerThread { patience, ..LoggerThread::new(0, Box::new(MemoryLogger::new()), 2) };
        let entry = Arc::new(Entry::Text(Stamp::now(0), "key".into(), "text".into()));
        (0..5).for_each(|_| hanging.send(&entry, 1));
        assert!(hanging.state().is_away());
        assert_eq!(hanging.failures()[0].missing, 3);

        hanging.deliver(&mut **hanging.logger());
        assert!(!hanging.state().is_away());
    }
}
