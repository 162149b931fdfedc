use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use firebox_core::{Context, Result, ensure};
use rayon::prelude::*;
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
    /// Its stages give up soon after `is_stopped` is set.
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
    pub(crate) fn each<T: Send, V: Send>(
        &self,
        tasks: &mut [T],
        work: impl Fn(&mut T) -> Result<V> + Send + Sync,
    ) -> Result<Vec<V>> {
        let work = |task: &mut T| self.ensure_going().and_then(|()| work(task));
        match &self.workers {
            Some(workers) if tasks.len() > 1 => {
                let all = || tasks.par_iter_mut().with_max_len(1).map(work).collect::<Vec<_>>();
                workers.install(all).into_iter().collect()
            }
            _ => tasks.iter_mut().map(work).collect(),
        }
    }
}
