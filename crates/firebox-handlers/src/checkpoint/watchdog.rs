//! Ends the process if a run that has caught a signal is stuck, and so would never act on it.
//!
//! A thread polls for the signal, and from then on watches the engines' heartbeat. A save that is
//! under way counts as progress. The last checkpoint is whole, as after any kill.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use firebox_core::{Context, Result, warning};
use firebox_engine::internal::Heartbeat;

use super::signals::{self, Listener};

const POLL: Duration = Duration::from_millis(100);

/// How long a run may stand still after a signal.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timeouts {
    pub(super) for_a_batch: Duration,
    /// A step or a handler may well be slow, and its work is worth waiting for.
    pub(super) for_other_work: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { for_a_batch: Duration::from_secs(10), for_other_work: Duration::from_secs(60) }
    }
}

/// The thread ends when this is dropped.
#[derive(Debug)]
pub(super) struct Watchdog {
    is_saving: Arc<AtomicBool>,
    _alive: Sender<()>,
}

impl Watchdog {
    /// Watches the calling thread.
    pub(super) fn start(listener: Listener, timeouts: Timeouts) -> Result<Self> {
        let ((alive, dropped), is_saving) = (channel(), Arc::new(AtomicBool::new(false)));
        let (heartbeat, saving) = (Heartbeat::of_this_thread(), is_saving.clone());
        let thread = thread::Builder::new().name("firebox-watchdog".into());
        let spawned =
            thread.spawn(move || watch(listener, timeouts, &heartbeat, &saving, &dropped));
        spawned.context(|| "cannot start the thread that watches for signals")?;
        Ok(Self { is_saving, _alive: alive })
    }

    pub(super) fn set_saving(&self, is_saving: bool) {
        self.is_saving.store(is_saving, Relaxed);
    }
}

fn watch(
    listener: Listener,
    timeouts: Timeouts,
    heartbeat: &Heartbeat,
    is_saving: &AtomicBool,
    dropped: &Receiver<()>,
) {
    let (mut beat, mut since) = (heartbeat.read(), Instant::now());
    while dropped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        let has_moved = std::mem::replace(&mut beat, heartbeat.read()) != beat;
        let Some(signal) = listener.caught().filter(|_| !has_moved && !is_saving.load(Relaxed))
        else {
            since = Instant::now();
            continue;
        };
        let (timeout, what) = match beat.is_fetching() {
            true => (timeouts.for_a_batch, "a batch"),
            false => (timeouts.for_other_work, "a step or a handler"),
        };
        if since.elapsed() >= timeout {
            give_up(signal, timeout, what);
        }
    }
}

fn give_up(signal: i32, timeout: Duration, what: &'static str) {
    // On a thread of its own, since standard error may be what the run is stuck on.
    let (said, heard) = channel::<()>();
    let _ = thread::Builder::new().spawn(move || {
        warning!(
            "{} came, but the run has waited {timeout:?} for {what}; it ends without another \
             checkpoint (see `signal_timeout`)",
            signals::name(signal)
        );
        drop(said);
    });
    let _ = heard.recv_timeout(Duration::from_secs(1));
    signals::end_process(signal);
}
