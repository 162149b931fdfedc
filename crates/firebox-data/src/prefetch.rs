//! Loading ahead on threads, in order and with bounded memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use firebox_core::{Context, Error, Result, warning};

/// How long closing waits for the workers to finish the batches that they have begun.
const PATIENCE: Duration = Duration::from_secs(5);

/// Worker `w` of `n` loads every `n`th batch into a queue of its own, so reading the queues in
/// turn gives the batches in order.
pub(crate) struct Prefetch<T> {
    queues: Vec<Receiver<Result<T>>>,
    workers: Vec<JoinHandle<()>>,
    /// Nothing is sent. Each worker holds a sender, so it closes when the last has ended.
    all_ended: Receiver<()>,
    turn: usize,
}

impl<T: Send + 'static> Prefetch<T> {
    /// Each worker is at most `ahead` batches ahead of the reader.
    pub(crate) fn start(
        batches: Range<usize>,
        workers: usize,
        ahead: usize,
        load: impl Fn(usize) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let load = Arc::new(load);
        // Declared in this order, the sender is dropped before the drop of a failed start waits.
        let mut prefetch;
        let (alive, all_ended) = channel();
        prefetch = Self { queues: Vec::new(), workers: Vec::new(), all_ended, turn: 0 };
        for worker in 0..workers.min(batches.len()) {
            // The batch that a worker is waiting to hand over counts too.
            let (sender, queue) = sync_channel(ahead.min(batches.len()) - 1);
            let (load, mut batches) = (load.clone(), batches.clone().skip(worker).step_by(workers));
            let alive = alive.clone();
            let thread =
                thread::Builder::new().name(format!("firebox-loader-{worker}")).spawn(move || {
                    // A closed queue is the signal to stop.
                    let _ = batches.try_for_each(|batch| sender.send(load(batch)));
                    drop(alive);
                });
            prefetch.queues.push(queue);
            prefetch.workers.push(thread.context(|| "cannot start a loader thread")?);
        }
        Ok(prefetch)
    }

    pub(crate) fn next(&mut self) -> Result<T> {
        let batch = self.queues.get(self.turn).and_then(|queue| queue.recv().ok());
        self.turn = (self.turn + 1) % self.queues.len().max(1);
        batch.unwrap_or_else(|| Err(Error::new("a loader thread ended before its last batch")))
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        self.queues.clear();
        if self.all_ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            // Joining a worker that is stuck would keep the process from ever ending.
            warning!("a loader's worker is still busy after {PATIENCE:?}, and is left behind");
            return;
        }
        for worker in self.workers.drain(..) {
            // A panic in user code has already been turned into that batch's error.
            let _ = worker.join();
        }
    }
}
