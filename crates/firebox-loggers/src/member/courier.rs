//! Carries records from the queue to the logger.
//!
//! Any thread that holds the logger may deliver and commit. The queue's lock is taken second and
//! never held during a call into the logger, so a slow logger cannot delay a sender.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use firebox_core::{Error, Record, Result, notice, warning};

use crate::entry::Entry;
use crate::{Failure, Logger, Status, lock};

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Courier {
    pub(super) index: usize,
    pub(super) kind: &'static str,
    backlog_limit: usize,
    logger: Mutex<Box<dyn Logger>>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) identity: Identity,
    mark: Option<Record>,
    /// The records since the mark, with their sizes.
    pub(super) entries: VecDeque<(Arc<Entry>, usize)>,
    size: usize,
    /// How many of the entries the logger has been given.
    delivered: usize,
    pub(super) is_open: bool,
    is_awaited: bool,
    /// Whether the thread is going to wake by itself, for the next flush.
    owes_flush: bool,
    /// Why the last flush failed.
    setback: Option<Arc<Error>>,
    refused: Option<Failure>,
    dropped: Option<Failure>,
}

/// A copy of what the logger says about itself, which can be read while it is busy.
#[derive(Default)]
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) version: Option<String>,
    pub(super) save_dir: Option<PathBuf>,
}

impl Identity {
    fn of(logger: &dyn Logger) -> Self {
        Self { name: logger.name(), version: logger.version(), save_dir: logger.save_dir() }
    }
}

impl Courier {
    pub(super) fn new(index: usize, logger: Box<dyn Logger>, backlog_limit: usize) -> Self {
        Self {
            index,
            kind: logger.kind(),
            backlog_limit,
            queue: Queue { identity: Identity::of(&*logger), ..Queue::default() }.into(),
            logger: logger.into(),
            changed: Condvar::new(),
        }
    }

    pub(super) fn logger(&self) -> MutexGuard<'_, Box<dyn Logger>> {
        lock(&self.logger)
    }

    pub(super) fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    pub(super) fn send(&self, entry: &Arc<Entry>, size: usize) {
        let mut queue = self.queue();
        if !queue.entries.is_empty() && queue.size.saturating_add(size) > self.backlog_limit {
            let limit = self.backlog_limit;
            let error = || Error::new(format!("it fell more than {limit} bytes behind"));
            return self.count_loss(&mut queue.dropped, error);
        }
        queue.size += size;
        queue.entries.push_back((entry.clone(), size));
        // Waking the thread is a system call, and a logger with a mark writes only when flushed.
        let can_wait = queue.owes_flush && queue.mark.is_some();
        drop(queue);
        if !can_wait {
            self.changed.notify_all();
        }
    }

    pub(super) fn open(&self) {
        let mut logger = self.logger();
        let opened = guarded(|| logger.open());
        // Records that an earlier flush failed to write still lie after the old mark.
        let holds_records = self.queue().delivered > 0;
        match opened {
            Ok(()) if holds_records => {}
            Ok(()) => self.take_mark(&**logger),
            Err(error) => self.set_back(error),
        }
        self.queue().is_open = true;
    }

    pub(super) fn stop(&self) {
        self.queue().is_open = false;
        self.changed.notify_all();
    }

    /// The body of the logger's thread.
    pub(super) fn work(&self) {
        let (mut flush_at, mut owes_flush) = (Instant::now(), true);
        loop {
            let queue = self.wait(owes_flush.then_some(flush_at), |queue| {
                // Another thread may have delivered the records, which still need their flush.
                let known = if queue.owes_flush { queue.delivered } else { 0 };
                !queue.is_open || queue.is_awaited || known < queue.entries.len()
            });
            if !queue.is_open {
                return;
            }
            drop(queue);
            let mut logger = self.logger();
            let is_awaited = std::mem::take(&mut self.queue().is_awaited);
            self.deliver(&mut **logger, Some(Instant::now() + FLUSH_INTERVAL));
            if is_awaited || Instant::now() >= flush_at {
                self.commit(&mut **logger);
                flush_at = Instant::now() + FLUSH_INTERVAL;
            }
            let mut queue = self.queue();
            owes_flush = !queue.entries.is_empty() || queue.setback.is_some();
            queue.owes_flush = owes_flush;
        }
    }

    fn wait(&self, deadline: Option<Instant>, until: fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let (queue, waits) = (self.queue(), |queue: &mut Queue| !until(queue));
        let Some(deadline) = deadline else {
            return self.changed.wait_while(queue, waits).unwrap_or_else(PoisonError::into_inner);
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(queue, left, waits);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Gives the logger the records that it has not had, until there are none or time is up.
    pub(super) fn deliver(&self, logger: &mut dyn Logger, deadline: Option<Instant>) {
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let queue = self.queue();
            let Some((entry, _)) = queue.entries.get(queue.delivered).cloned() else { return };
            drop(queue);
            let logged = guarded(|| entry.deliver(logger));
            let mut queue = self.queue();
            queue.delivered += 1;
            if let Err(error) = logged {
                self.count_loss(&mut queue.refused, || error);
            }
        }
    }

    /// Flushes the logger and moves the mark past what it has been given.
    pub(super) fn commit(&self, logger: &mut dyn Logger) {
        match guarded(|| logger.flush()) {
            Ok(()) => self.take_mark(logger),
            Err(error) => self.set_back(error),
        }
    }

    fn take_mark(&self, logger: &dyn Logger) {
        let (mark, identity) = match guarded(|| Ok((logger.save()?, Identity::of(logger)))) {
            Ok(taken) => taken,
            Err(error) => return self.set_back(error),
        };
        let mut queue = self.queue();
        (queue.mark, queue.identity) = (mark, identity);
        let durable = std::mem::take(&mut queue.delivered);
        let freed: usize = queue.entries.drain(..durable).map(|(_, size)| size).sum();
        queue.size -= freed;
        if queue.setback.take().is_some() {
            notice!("the {} logger writes again", self.kind);
        }
        self.changed.notify_all();
    }

    fn set_back(&self, error: Error) {
        let error = Arc::new(error);
        if self.queue().setback.replace(error.clone()).is_none() {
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
        let queue = self.queue();
        let setback = queue.setback.clone().map(|error| self.failure(queue.entries.len(), error));
        [setback, queue.refused.clone(), queue.dropped.clone()].into_iter().flatten().collect()
    }

    /// Ends the run, and with it the count of its lost records.
    pub(super) fn finalize(&self, status: Status) -> Option<Failure> {
        let mut logger = self.logger();
        let finalized = guarded(|| logger.finalize(status));
        let mut queue = self.queue();
        (queue.refused, queue.dropped) = (None, None);
        let error = finalized.err()?;
        let is_known = queue.setback.as_ref().is_some_and(|e| e.to_string() == error.to_string());
        (!is_known).then(|| self.failure(0, error.into()))
    }

    pub(super) fn snapshot(&self, deadline: Instant) -> (Option<Record>, Vec<Arc<Entry>>) {
        let is_settled = |queue: &Queue| {
            queue.mark.is_some()
                || queue.entries.is_empty()
                || queue.setback.is_some()
                || !queue.is_open
        };
        let mut queue = self.queue();
        if !is_settled(&queue) {
            queue.is_awaited = true;
            drop(queue);
            self.changed.notify_all();
            queue = self.wait(Some(deadline), is_settled);
        }
        (queue.mark.clone(), queue.entries.iter().map(|(entry, _)| entry.clone()).collect())
    }

    pub(super) fn restore(&self, mark: Option<&Record>, backlog: Vec<Entry>) -> Result<()> {
        let mut logger = self.logger();
        mark.map_or(Ok(()), |mark| logger.load(mark))?;
        let sizes: Vec<usize> = backlog.iter().map(Entry::size).collect();
        *self.queue() = Queue {
            identity: Identity::of(&**logger),
            mark: mark.cloned(),
            size: sizes.iter().sum(),
            entries: backlog.into_iter().map(Arc::new).zip(sizes).collect(),
            ..Queue::default()
        };
        Ok(())
    }
}

/// A panic on the logger's thread would reach nobody, so it becomes that logger's failure.
fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(Error::from_panic)?
}
