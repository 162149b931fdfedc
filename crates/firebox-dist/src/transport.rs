use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use firebox_core::{Error, Result};

/// Carries bytes between the ranks of a job.
///
/// [`Communicator`](crate::Communicator) builds every collective from
/// [`exchange`](Self::exchange) and does all the checking and adding itself, so each transport
/// gives the same bits.
///
/// ```
/// use std::time::Duration;
///
/// use firebox_core::Result;
/// use firebox_dist::{Communicator, Transport};
///
/// struct Mirror;
///
/// impl Transport for Mirror {
///     fn rank(&self) -> usize { 0 }
///     fn size(&self) -> usize { 1 }
///     fn exchange(&self, outgoing: Vec<Vec<u8>>, _: Duration) -> Result<Vec<Vec<u8>>> {
///         Ok(outgoing)
///     }
/// }
///
/// assert_eq!(Communicator::new(Mirror)?.all_gather("names", b"me")?, [b"me"]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub trait Transport: Send + Sync + 'static {
    /// This end's rank.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn size(&self) -> usize;

    /// Sends `outgoing[r]` to each rank `r`, this one included, and returns what each of them sent
    /// here in its own call, in rank order. Calls pair up in the order in which they are made.
    ///
    /// # Errors
    ///
    /// If a rank has failed or left, or does not answer within `timeout`. The error should name
    /// it. No exchange is asked for after an error.
    fn exchange(&self, outgoing: Vec<Vec<u8>>, timeout: Duration) -> Result<Vec<Vec<u8>>>;

    /// Ends the other ranks' present and later exchanges with `cause` as their error. By default
    /// they are left to time out.
    fn fail(&self, cause: &str) {
        let _ = cause;
    }
}

/// The transport of a process with no peers.
pub(crate) struct Lone;

impl Transport for Lone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn exchange(&self, outgoing: Vec<Vec<u8>>, _: Duration) -> Result<Vec<Vec<u8>>> {
        Ok(outgoing)
    }
}

pub(crate) fn has_left(rank: usize) -> Error {
    Error::new(format!("rank {rank} finished while other ranks still needed it"))
}

pub(crate) fn timed_out(absent: &[usize], timeout: Duration) -> Error {
    Error::new(format!("no answer from {} within {timeout:?}", name_ranks(absent)))
}

/// "rank 1", or "ranks 0, 2, 3".
pub(crate) fn name_ranks(ranks: &[usize]) -> String {
    let numbers: Vec<String> = ranks.iter().map(ToString::to_string).collect();
    format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, numbers.join(", "))
}

/// Locks even after a panic elsewhere: that is just when the other ranks have to be told.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
