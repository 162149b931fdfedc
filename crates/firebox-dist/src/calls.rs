//! Code for one rank, and the scope that lifts that limit.

use std::cell::Cell;

use firebox_core::{Result, ensure};

use crate::scoped::with_value;
use crate::world::World;

thread_local! {
    static ALL_RANKS_CALL: Cell<bool> = const { Cell::new(false) };
    static IS_APART: Cell<bool> = const { Cell::new(false) };
}

/// Runs `call` on global rank 0. The other ranks skip it, do not wait, and get `None`.
///
/// A collective inside `call` is an error, as the other ranks would never join it.
///
/// ```
/// use firebox_dist::{Communicator, rank_zero_call};
///
/// let written = Communicator::run_threads(2, |_| rank_zero_call(|| "report"))?;
/// assert_eq!(written, [Some("report"), None]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`World::current`].
pub fn rank_zero_call<T>(call: impl FnOnce() -> T) -> Result<Option<T>> {
    rank_call(0, call)
}

/// Like [`rank_zero_call`], for any one rank.
///
/// # Errors
///
/// Those of [`World::current`], and if the job has no such rank.
pub fn rank_call<T>(rank: usize, call: impl FnOnce() -> T) -> Result<Option<T>> {
    rank_call_in(World::current()?, rank, call)
}

pub(crate) fn rank_call_in<T>(
    world: World,
    rank: usize,
    call: impl FnOnce() -> T,
) -> Result<Option<T>> {
    ensure!(rank < world.size(), "there is no rank {rank} in a world of size {}", world.size());
    if ALL_RANKS_CALL.get() {
        return Ok(Some(call()));
    }
    Ok((world.rank() == rank).then(|| apart(call)))
}

/// Runs `call` so that every rank runs the [`rank_zero_call`]s and [`rank_call`]s in it.
///
/// Each rank still reports its true rank. Scopes nest, and end on a panic too. A scope belongs to
/// its thread: threads and processes started inside do not inherit it.
///
/// ```
/// use firebox_dist::{Communicator, all_rank_call, rank_zero_call};
///
/// let ranks = Communicator::run_threads(2, |communicator| {
///     all_rank_call(|| rank_zero_call(|| communicator.rank()))
/// })?;
/// assert_eq!(ranks, [Some(0), Some(1)]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn all_rank_call<T>(call: impl FnOnce() -> T) -> T {
    with_value(&ALL_RANKS_CALL, true, call)
}

/// Runs code that the other ranks are not running at the same time.
pub(crate) fn apart<T>(call: impl FnOnce() -> T) -> T {
    with_value(&IS_APART, true, call)
}

pub(crate) fn is_apart() -> bool {
    IS_APART.get()
}
