//! A logger with its backlog and its thread.
//!
//! A record stays in the backlog until a flush has made it durable, and each flush leaves a mark:
//! the logger's own note of where it stands. Mark and backlog together are the whole log at any
//! moment, so a checkpoint takes those two and waits for nothing.

mod backlog;
mod logger_thread;

use std::any::{Any, type_name};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use firebox_core::{Error, Record, Result, warning};
use tracing::dispatcher::{self, Dispatch};
use tracing::subscriber::NoSubscriber;

use self::logger_thread::LoggerThread;
use crate::entry::Entry;
use crate::run_context::RunContext;
use crate::sync::lock;
use crate::{Failure, Hyperparams, Logger, Status, built_in};

/// One logger of a [`Loggers`](crate::Loggers) collection.
pub struct Member {
    thread: Arc<LoggerThread>,
    handle: Mutex<Option<JoinHandle<()>>>,
}

impl Member {
    /// The logger's [`kind`](Logger::kind).
    pub fn kind(&self) -> &'static str {
        self.thread.kind
    }

    /// The logger's [`name`](Logger::name).
    pub fn name(&self) -> String {
        self.thread.state().description.name.clone()
    }

    /// The logger's [`version`](Logger::version), as of its last flush.
    pub fn version(&self) -> Option<String> {
        self.thread.state().description.version.clone()
    }

    /// The logger's [`save_dir`](Logger::save_dir).
    pub fn save_dir(&self) -> Option<PathBuf> {
        self.thread.state().description.save_dir.clone()
    }

    /// Lends the logger itself, once it has taken every record so far. Fails if it is no `L`.
    ///
    /// `visit` must not call into the same collection, which may wait for this logger.
    pub fn with<L: Logger, T>(&self, visit: impl FnOnce(&mut L) -> T) -> Result<T> {
        let visited = self.with_any(|logger| logger.downcast_mut().map(visit));
        let LoggerThread { index, kind, .. } = &*self.thread;
        visited.ok_or_else(|| {
            Error::new(format!("logger {index} ({kind}) is not a `{}`", type_name::<L>()))
        })
    }

    pub(crate) fn with_any<T>(&self, visit: impl FnOnce(&mut dyn Any) -> T) -> T {
        let mut logger = self.thread.logger();
        // A loaded logger gets its backlog only after it has been opened.
        if self.thread.state().is_open {
            self.thread.deliver(&mut **logger);
        }
        visit(&mut **logger)
    }

    pub(crate) fn new(index: usize, logger: Box<dyn Logger>, backlog_limit: usize) -> Self {
        Self {
            thread: Arc::new(LoggerThread::new(index, logger, backlog_limit)),
            handle: None.into(),
        }
    }

    /// Whether the logger has a [`RunContext`].
    pub(crate) fn takes_context(&self) -> bool {
        self.thread.takes_context
    }

    pub(crate) fn can_remove_rows(&self) -> bool {
        self.thread.can_remove_rows
    }

    pub(crate) fn set_context(&self, run: &RunContext) {
        if self.takes_context()
            && let Some(context) = built_in::run_context(&mut **self.thread.logger())
        {
            context.clone_from(run);
        }
    }

    pub(crate) fn open(&self) {
        self.thread.open();
        let (shared, listener) = (self.thread.clone(), dispatcher::get_default(Dispatch::clone));
        let spawned = thread::Builder::new().name("firebox-logger".into()).spawn(move || {
            // Warnings go where the opening thread's go, unless that would hide a later global one.
            let _guard =
                (!listener.is::<NoSubscriber>()).then(|| dispatcher::set_default(&listener));
            shared.run();
        });
        match spawned {
            Ok(handle) => *lock(&self.handle) = Some(handle),
            Err(error) => warning!(
                "the {} logger got no thread and will write only when flushed: {error}",
                self.kind()
            ),
        }
    }

    /// Ends the thread, after the call that it is in.
    pub(crate) fn stop(&self) {
        self.thread.stop();
        if let Some(handle) = lock(&self.handle).take() {
            // The thread catches its logger's panics and has none of its own.
            let _ = handle.join();
        }
    }

    pub(crate) fn send(&self, entry: &Arc<Entry>, size: usize) {
        self.thread.send(entry, size);
    }

    pub(crate) fn flush(&self) -> Vec<Failure> {
        let mut logger = self.thread.logger();
        self.thread.deliver(&mut **logger);
        self.thread.commit(&mut **logger);
        self.thread.failures()
    }

    pub(crate) fn finalize(&self, status: Status) -> Vec<Failure> {
        self.stop();
        let mut failures = self.flush();
        failures.extend(self.thread.finalize(status));
        failures
    }

    /// Whether records are waiting to be made durable.
    pub(crate) fn is_behind(&self) -> bool {
        !self.thread.state().backlog.is_empty()
    }

    /// The mark and the records after it. A logger with no mark would get those records twice
    /// after a resume, so it has until `deadline` to catch up.
    pub(crate) fn save(&self, deadline: Instant) -> Result<Record> {
        let (mark, backlog) = self.thread.snapshot(deadline);
        let backlog: Vec<&Entry> = backlog.iter().map(Arc::as_ref).collect();
        let record = Record::new().with(BACKLOG, &backlog)?;
        Ok(mark.into_iter().fold(record, |record, mark| record.with_child(MARK, mark)))
    }

    pub(crate) fn load(&self, record: &Record, is_fork: bool) -> Result<()> {
        let takes_mark = !is_fork || built_in::can_fork(&mut **self.thread.logger());
        let mark = record.children().get(MARK).filter(|_| takes_mark);
        self.thread.restore(mark, record.get(BACKLOG)?)
    }

    /// The hyper-parameters of a saved member, if its mark holds them.
    pub(crate) fn saved_hyperparams(record: &Record) -> Option<Hyperparams> {
        let mut all: Hyperparams = record.children().get(MARK)?.get("hyperparams").ok()?;
        for entry in record.get::<Vec<Entry>>(BACKLOG).ok()? {
            if let Entry::Hyperparams(later) = entry {
                all.merge(&later);
            }
        }
        Some(all)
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
