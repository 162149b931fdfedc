//! How a journal and a replay look into a step, without any code in the user's program.
//!
//! The data, the learners, the kernels and the dumpers share a thread with their engine. While the
//! thread has a [`Probe`], each of them reports its tensors there. Without one, a report costs one
//! branch.
//!
//! - [`Notes`] are digests, cheap enough for every iteration.
//! - A [`Trace`] takes whole tensors, for the one iteration that is replayed.

mod layer_paths;
mod notes;
mod trace;

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

pub use self::layer_paths::{Layer, Outline};
pub use self::notes::{Figure, Notes, Samples, read_figures};
pub use self::trace::{Kind, Sight, TakeGradient, Trace};

/// The environment variable that holds the request of `firebox replay`.
pub const REPLAY_VARIABLE: &str = "FIREBOX_REPLAY";

/// Whether `firebox replay` has started this process, which must then leave all files as they are.
#[inline]
pub fn is_replay() -> bool {
    static IS_REPLAY: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os(REPLAY_VARIABLE).is_some_and(|value| !value.is_empty()));
    *IS_REPLAY
}

#[derive(Debug, Default)]
pub struct Probe {
    /// The samples of the latest batch.
    pub samples: Option<Samples>,
    pub notes: Notes,
    pub trace: Option<Trace>,
    /// How many learners are tied to the engine.
    pub learners: usize,
}

thread_local! {
    // Kept apart from the probe, because a thread-local without a destructor is cheaper to read.
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static PROBE: RefCell<Option<Probe>> = const { RefCell::new(None) };
}

/// Gives this thread `probe`, and returns the one that it had.
pub fn replace(probe: Option<Probe>) -> Option<Probe> {
    IS_ON.set(probe.is_some());
    PROBE.try_with(|slot| slot.replace(probe)).ok()?
}

/// Calls `tell` if this thread has a probe.
#[inline]
pub fn with<V>(tell: impl FnOnce(&mut Probe) -> V) -> Option<V> {
    if !IS_ON.get() {
        return None;
    }
    PROBE.with(|slot| slot.try_borrow_mut().ok()?.as_mut().map(tell))
}

/// Calls `tell` if this thread is in the iteration that is replayed.
#[inline]
pub fn with_trace<V>(tell: impl FnOnce(&mut Trace) -> V) -> Option<V> {
    with(|probe| probe.trace.as_mut().map(tell))?
}
