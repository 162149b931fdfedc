use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    static OF_THREAD: Heartbeat = Heartbeat(Arc::default());
}

/// Lets another thread see whether the engines of this one make progress. They share it, so a
/// trainer that waits for its validation makes progress too.
///
/// The number grows whenever a fetch begins or ends, and is odd during a fetch.
#[derive(Clone, Debug)]
pub struct Heartbeat(Arc<AtomicU64>);

/// A reading of a [`Heartbeat`]. Two are equal if no fetch began or ended between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beat(u64);

impl Heartbeat {
    /// The heartbeat of the calling thread.
    pub fn of_this_thread() -> Self {
        OF_THREAD.with(Self::clone)
    }

    /// Reads it, from any thread.
    pub fn read(&self) -> Beat {
        Beat(self.0.load(Relaxed))
    }

    /// Only one thread writes, so this needs no locked instruction.
    #[inline]
    pub(crate) fn beat(&self, is_fetching: bool) {
        self.0.store((self.0.load(Relaxed) | 1) + 1 + u64::from(is_fetching), Relaxed);
    }
}

impl Beat {
    /// Whether the thread was waiting for a batch.
    pub fn is_fetching(self) -> bool {
        self.0 & 1 == 1
    }
}
