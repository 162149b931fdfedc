//! A logger with its queue and its thread.
//!
//! A record stays in the queue until a flush has made it durable, and each flush leaves a mark: the
//! logger's own note of where it stands. Mark and queue together are the whole log at any moment,
//! so a checkpoint takes those two and waits for nothing.

mod courier;

use std::any::{Any, type_name};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use firebox_core::{Error, Record, Result, warning};
use tracing::dispatcher::{self, Dispatch};
use tracing::subscriber::NoSubscriber;

use self::courier::Courier;
use crate::entry::Entry;
use crate::{Failure, Logger, Status, lock};

/// One logger of a [`Loggers`](crate::Loggers) collection.
pub struct Member {
    courier: Arc<Courier>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Member {
    /// The logger's [`kind`](Logger::kind).
    pub fn kind(&self) -> &'static str {
        self.courier.kind
    }

    /// The logger's [`name`](Logger::name).
    pub fn name(&self) -> String {
        self.courier.queue().identity.name.clone()
    }

    /// The logger's [`version`](Logger::version), as of its last flush.
    pub fn version(&self) -> Option<String> {
        self.courier.queue().identity.version.clone()
    }

    /// The logger's [`save_dir`](Logger::save_dir).
    pub fn save_dir(&self) -> Option<PathBuf> {
        self.courier.queue().identity.save_dir.clone()
    }

    /// Lends the logger itself, once it has taken every record so far. Fails if it is no `L`.
    ///
    /// `visit` must not call into the same collection, which may wait for this logger.
    pub fn with<L: Logger, T>(&self, visit: impl FnOnce(&mut L) -> T) -> Result<T> {
        let visited = self.with_any(|logger| logger.downcast_mut().map(visit));
        let Courier { index, kind, .. } = &*self.courier;
        visited.ok_or_else(|| {
            Error::new(format!("logger {index} ({kind}) is not a `{}`", type_name::<L>()))
        })
    }

    pub(crate) fn with_any<T>(&self, visit: impl FnOnce(&mut dyn Any) -> T) -> T {
        let mut logger = self.courier.logger();
        // A loaded logger gets its backlog only after it has been opened.
        if self.courier.queue().is_open {
            self.courier.deliver(&mut **logger, None);
        }
        visit(&mut **logger)
    }

    pub(crate) fn new(index: usize, logger: Box<dyn Logger>, backlog_limit: usize) -> Self {
        Self { courier: Arc::new(Courier::new(index, logger, backlog_limit)), thread: None.into() }
    }

    pub(crate) fn open(&self) {
        self.courier.open();
        let (courier, listener) = (self.courier.clone(), dispatcher::get_default(Dispatch::clone));
        let spawned = thread::Builder::new().name("firebox-logger".into()).spawn(move || {
            // Warnings go where the opening thread's go, unless that would hide a later global one.
            let _guard =
                (!listener.is::<NoSubscriber>()).then(|| dispatcher::set_default(&listener));
            courier.work();
        });
        match spawned {
            Ok(thread) => *lock(&self.thread) = Some(thread),
            Err(error) => warning!(
                "the {} logger got no thread and will write only when flushed: {error}",
                self.kind()
            ),
        }
    }

    /// Ends the thread, after the call that it is in.
    pub(crate) fn stop(&self) {
        self.courier.stop();
        if let Some(thread) = lock(&self.thread).take() {
            // The thread catches its logger's panics and has none of its own.
            let _ = thread.join();
        }
    }

    pub(crate) fn send(&self, entry: &Arc<Entry>, size: usize) {
        self.courier.send(entry, size);
    }

    pub(crate) fn flush(&self) -> Vec<Failure> {
        let mut logger = self.courier.logger();
        self.courier.deliver(&mut **logger, None);
        self.courier.commit(&mut **logger);
        self.courier.failures()
    }

    pub(crate) fn finalize(&self, status: Status) -> Vec<Failure> {
        self.stop();
        let mut failures = self.flush();
        failures.extend(self.courier.finalize(status));
        failures
    }

    /// Whether records are waiting to be made durable.
    pub(crate) fn is_behind(&self) -> bool {
        !self.courier.queue().entries.is_empty()
    }

    /// The mark and the records after it. A logger with no mark would get those records twice
    /// after a resume, so it has until `deadline` to catch up.
    pub(crate) fn save(&self, deadline: Instant) -> Result<Record> {
        let (mark, backlog) = self.courier.snapshot(deadline);
        let backlog: Vec<&Entry> = backlog.iter().map(Arc::as_ref).collect();
        let record = Record::new().with(BACKLOG, &backlog)?;
        Ok(mark.into_iter().fold(record, |record, mark| record.with_child(MARK, mark)))
    }

    pub(crate) fn load(&self, record: &Record) -> Result<()> {
        self.courier.restore(record.children().get(MARK), record.get(BACKLOG)?)
    }
}

const BACKLOG: &str = "backlog";
const MARK: &str = "mark";

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, version) = (self.name(), self.version());
        f.debug_struct(self.kind()).field("name", &name).field("version", &version).finish()
    }
}
