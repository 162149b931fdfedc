//! Keeps `.firebox-status` up to date in each folder of a run's logs.
//!
//! The training thread only notes its counters. Another thread writes the file each second, so the
//! file stays fresh through a long step or validation. Nothing depends on it, so a failed write is
//! passed over: the loggers beside it report a full disk.

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use firebox_core::Error;
use firebox_core::internal::file::{Draft, is_at};
use firebox_core::internal::owner::{Address, Checkpoints};
use firebox_core::internal::status::{FILE, LOCK, Report, Status, VERSION};
use firebox_core::internal::tell::latest_warnings;
use firebox_engine::State;

use crate::process::Gauge;

const INTERVAL: Duration = Duration::from_secs(1);
/// Rates are averaged over this many of the latest writes that saw progress.
const HISTORY: usize = 30;

type Ending = (Status, Option<String>);

/// If it is dropped before [`end`](Self::end), as by a panic, the run has failed.
#[derive(Debug)]
pub(super) struct StatusFiles {
    counters: Arc<Mutex<Counters>>,
    ending: Sender<Ending>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counters {
    iteration: u64,
    epoch: u64,
    progress: Option<f64>,
    samples: u64,
}

impl StatusFiles {
    /// `None` if there is no folder to write in.
    pub(super) fn start(
        folders: impl IntoIterator<Item = PathBuf>,
        checkpoints: Option<&Checkpoints>,
        state: &State,
    ) -> Option<Self> {
        let folders =
            Vec::from_iter(folders.into_iter().filter_map(|it| Folder::open(&it, checkpoints)));
        folders.first()?;
        let counters = Arc::new(Mutex::new(Counters::of(state, 0)));
        let (history, gauge) = Default::default();
        let mut writer = Writer { folders, counters: counters.clone(), history, gauge };
        writer.write((Status::Running, None));
        let (ending, ended) = channel();
        let keep_writing = move || loop {
            match ended.recv_timeout(INTERVAL) {
                Err(RecvTimeoutError::Timeout) => writer.write((Status::Running, None)),
                ending => return writer.write(ending.unwrap_or((Status::Failed, None))),
            }
        };
        let thread = thread::Builder::new().name("firebox-status".into()).spawn(keep_writing).ok();
        Some(Self { counters, ending, thread })
    }

    pub(super) fn note(&self, state: &State, new_samples: usize) {
        let mut counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner);
        *counters = Counters::of(state, counters.samples + new_samples as u64);
    }

    pub(super) fn end(self, status: Status, reason: Option<String>) {
        let _ = self.ending.send((status, reason));
    }
}

impl Drop for StatusFiles {
    fn drop(&mut self) {
        let _ = self.ending.send((Status::Failed, Some("a panic".into())));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Counters {
    fn of(state: &State, samples: u64) -> Self {
        let share = |done: u64, all: u64| done as f64 / all.max(1) as f64;
        let by_updates = state.max_updates().map(|all| share(state.updates(), all));
        let by_iterations = state.total_iterations().map(|all| share(state.iteration(), all));
        let progress = by_updates.or(by_iterations).map(|share| share.min(1.0));
        Self { iteration: state.iteration(), epoch: state.epoch(), progress, samples }
    }
}

struct Writer {
    folders: Vec<Folder>,
    counters: Arc<Mutex<Counters>>,
    history: VecDeque<(Instant, Counters)>,
    gauge: Gauge,
}

impl Writer {
    fn write(&mut self, (status, reason): Ending) {
        let now = *self.counters.lock().unwrap_or_else(PoisonError::into_inner);
        if self.history.back().is_none_or(|(_, last)| last.iteration != now.iteration) {
            self.history.push_back((Instant::now(), now));
        }
        if self.history.len() > HISTORY {
            self.history.pop_front();
        }
        let (since, then) = self.history[0];
        let rate = |gain: f64| (gain > 0.0).then(|| gain / since.elapsed().as_secs_f64());
        let left = now
            .progress
            .zip(then.progress)
            .and_then(|(now, then)| Some((1.0 - now) / rate(now - then)?));
        let report = Report {
            version: VERSION,
            status,
            reason,
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            host: sysinfo::System::host_name(),
            iteration: now.iteration,
            epoch: now.epoch,
            progress: now.progress,
            seconds_left: left.filter(|_| status == Status::Running),
            iterations_per_second: rate(now.iteration.saturating_sub(then.iteration) as f64),
            samples_per_second: rate((now.samples - then.samples) as f64),
            memory_bytes: self.gauge.read().map(|usage| usage.memory),
            checkpoints: None,
            warnings: latest_warnings(),
        };
        self.folders.iter_mut().for_each(|folder| folder.write(&report));
    }
}

struct Folder {
    path: PathBuf,
    checkpoints: Option<Address>,
    lock: File,
    is_locked: bool,
}

impl Folder {
    fn open(path: &Path, checkpoints: Option<&Checkpoints>) -> Option<Self> {
        let path = std::path::absolute(path).ok()?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK)).ok()?;
        let checkpoints = checkpoints.map(|checkpoints| checkpoints.address(&path));
        Some(Self { path, checkpoints, lock, is_locked: false })
    }

    /// A folder that another live run writes in, or has made anew, keeps that run's status.
    fn write(&mut self, report: &Report) {
        let take_lock = || !matches!(self.lock.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        // `firebox runs` holds the lock for a moment, so try once more.
        let soon = || {
            thread::sleep(INTERVAL / 100);
            take_lock()
        };
        self.is_locked = self.is_locked || take_lock() || soon();
        if self.is_locked && is_at(&self.lock, &self.path.join(LOCK)) {
            let (report, path) = (
                Report { checkpoints: self.checkpoints.clone(), ..report.clone() },
                self.path.join(FILE),
            );
            let draft = Draft::write(path.with_added_extension("part"), |file| {
                serde_json::to_writer(file, &report).map_err(Error::new)
            });
            let _ = draft.and_then(|draft| draft.publish(&path));
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread has just forked shares the file.
        let _ = self.lock.unlock();
    }
}
