//! Spreading tasks over the cores.
//!
//! A step runs dozens of kernels of a tenth of a millisecond, and waking a thread takes half of that.
//! So the caller works too, rather than waiting, and the helpers stay awake for a moment after each
//! kernel. They are a pool of their own, with one thread less than rayon's global one. That one's size,
//! which `RAYON_NUM_THREADS` sets, is still the limit.

use std::cell::Cell;
use std::collections::VecDeque;
use std::iter::from_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

/// How many elements of simple work are worth a task.
pub(crate) const GRAIN: usize = 1 << 14;

/// How long a thread looks out for work before it sleeps.
const PATIENCE: Duration = Duration::from_millis(1);

/// If no thread can be started, the caller works alone.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let builder = ThreadPoolBuilder::new().num_threads(cores.max(count()) - 1);
    builder.thread_name(|index| format!("firebox-cpu-{index}")).build().ok()
});

/// How many threads may work at once. No sum's order may depend on it.
pub(crate) fn count() -> usize {
    rayon::current_num_threads()
}

/// How many rows of `width` elements make a task.
pub(crate) fn rows_per_task(width: usize) -> usize {
    GRAIN.div_ceil(width)
}

/// Runs all tasks, in any order.
///
/// Each thread begins with its own stretch of them, so that from kernel to kernel it works on the same
/// part of the batch, which is still in its cache. Then it helps the others from their far end.
pub(crate) fn for_each<T: Send>(
    mut tasks: impl ExactSizeIterator<Item = T>,
    run: impl Fn(T) + Sync,
) {
    let threads = tasks.len().min(count());
    if threads <= 1 {
        return tasks.for_each(run);
    }
    let stretch = |left: usize| {
        let len = tasks.len().div_ceil(left);
        Mutex::new(VecDeque::from_iter(tasks.by_ref().take(len)))
    };
    let stretches = Vec::from_iter((1..=threads).rev().map(stretch));
    let of =
        |thread: usize| stretches[thread % threads].lock().unwrap_or_else(PoisonError::into_inner);
    on_threads(threads, &|own| {
        from_fn(|| of(own).pop_front()).for_each(&run);
        for other in own + 1..own + threads {
            from_fn(|| of(other).pop_back()).for_each(&run);
        }
    });
}

/// Runs all tasks, and returns their results in order.
pub(crate) fn map<T: Send, V: Default + Send>(
    tasks: impl ExactSizeIterator<Item = T>,
    run: impl Fn(T) -> V + Sync,
) -> Vec<V> {
    let mut results = Vec::from_iter((0..tasks.len()).map(|_| V::default()));
    for_each(tasks.zip(&mut results), |(task, result)| *result = run(task));
    results
}

/// `work` is told the number of its thread, which for the caller is 0.
fn on_threads(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let Some(pool) = HELPERS.as_ref() else { return work(0) };
    let busy = AtomicUsize::new(threads - 1);
    pool.in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| {
                work(pool.current_thread_index().map_or(0, |index| index + 1));
                if !IS_AWAKE.get() {
                    rayon::spawn(stay_awake);
                }
                busy.fetch_sub(1, Ordering::Relaxed);
            });
        }
        work(0);
        // The end of the scope would wait asleep, and waking costs more than this short spin.
        let since = Instant::now();
        while busy.load(Ordering::Relaxed) > 0 && since.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
    });
}

thread_local! {
    static IS_AWAKE: Cell<bool> = const { Cell::new(false) };
}

/// Runs the pool's jobs as they come, and gives the core to any other thread that wants it.
fn stay_awake() {
    if IS_AWAKE.replace(true) {
        return;
    }
    let mut since = Instant::now();
    while since.elapsed() < PATIENCE {
        match rayon::yield_now() {
            Some(Yield::Executed) => since = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    IS_AWAKE.set(false);
}
