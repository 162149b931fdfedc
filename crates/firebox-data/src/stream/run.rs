use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use firebox_core::{Context, Result, ensure};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::files::unpacked::Unpacker;

/// What the stages of an open stream share.
pub(crate) struct Run {
    pub(crate) seed: u64,
    /// The engine's pass, not that of a corpus.
    pub(crate) pass: u64,
    pub(crate) workers: Option<ThreadPool>,
    pub(crate) unpacker: Unpacker,
    is_stopped: Arc<AtomicBool>,
}

impl Run {
    /// The stages return an error soon after `is_stopped` is set.
    pub(crate) fn start(
        seed: u64,
        pass: u64,
        workers: usize,
        is_stopped: Arc<AtomicBool>,
    ) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().thread_name(|index| format!("firebox-stream-{index}"));
        let workers = (workers > 0).then(|| pool.num_threads(workers).build()).transpose();
        let workers = workers.context(|| "cannot start the stream's workers")?;
        Ok(Self { seed, pass, workers, unpacker: Unpacker::start(is_stopped.clone())?, is_stopped })
    }

    pub(crate) fn ensure_going(&self) -> Result<()> {
        ensure!(!self.is_stopped.load(Ordering::Relaxed), "the stream is closed");
        Ok(())
    }

    /// Does `work` on each of `tasks`. The results, and which error wins, are as without workers.
    ///
    /// Each worker gets an equal part. glibc keeps, for each thread, the most memory that it has
    /// ever held, so parts that varied from window to window would grow the process.
    pub(crate) fn each<T: Send, V: Send>(
        &self,
        tasks: &mut [T],
        work: impl Fn(&mut T) -> Result<V> + Send + Sync,
    ) -> Result<Vec<V>> {
        let work = |task: &mut T| self.ensure_going().and_then(|()| work(task));
        let Some(workers) = self.workers.as_ref().filter(|_| tasks.len() > 1) else {
            return tasks.iter_mut().map(work).collect();
        };
        let part = tasks.len().div_ceil(workers.current_num_threads());
        let parts = Vec::from_iter(tasks.chunks_mut(part).map(Mutex::new));
        let done = workers.broadcast(|worker| {
            let Some(Ok(mut part)) = parts.get(worker.index()).map(Mutex::lock) else {
                return Vec::new();
            };
            part.iter_mut().map(work).collect()
        });
        done.into_iter().flatten().collect()
    }
}
