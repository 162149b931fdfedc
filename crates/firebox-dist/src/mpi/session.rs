//! The process's one session of MPI, and the lock around it.

use std::sync::Mutex;
use std::time::Duration;

use firebox_core::{Error, Result};
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;

use crate::pool::Pool;
use crate::transport::lock;

/// Every call into MPI is made under this lock.
pub(super) static SESSION: Mutex<Option<Session>> = Mutex::new(None);

pub(super) struct Session {
    /// A copy of the world, so that other MPI code in the program never meets our messages.
    /// It comes before the universe because it must be dropped first.
    pub(super) peers: SimpleCommunicator,
    pub(super) _universe: Universe,
    pub(super) process: Process,
    /// Buffers that have been sent, to receive into.
    pub(super) pool: Pool,
    /// The timeout of the latest exchange. It also limits the wait at exit.
    pub(super) timeout: Duration,
    pub(super) failure: Option<String>,
}

// SAFETY: MPI was started with `Threading::Serialized`, which lets any thread use its handles while
// no other does, and a session is only reached through the lock of `SESSION`.
#[expect(unsafe_code)]
unsafe impl Send for Session {}

pub(super) fn with_session<T>(call: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    lock(&SESSION).as_mut().map_or_else(|| Err(Error::new("MPI has been shut down")), call)
}

/// This process as a transport.
#[derive(Clone, Copy)]
pub(super) struct Process {
    pub(super) rank: usize,
    pub(super) size: usize,
}
