//! Ranks as processes, over MPI.
//!
//! MPI starts once in a process and cannot take back a message, so there is one session, which
//! lasts until the process exits. `MPI_Finalize` waits for every rank without a limit. It is called
//! only after all have said that they are leaving; any other end aborts the job.

mod ending;
mod exchange;
mod transfer;

use std::sync::Mutex;
use std::time::Duration;

use firebox_core::{Context, Error, Result, bail, ensure};
use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::{Communicator as _, SimpleCommunicator};

use self::ending::Watchdog;
use self::exchange::Kind;
use crate::pool::Pool;
use crate::transport::lock;
use crate::{Communicator, Transport, World};

/// How long a failed rank may take to save what it can, before the job is aborted for it.
const GRACE: Duration = Duration::from_secs(30);

/// The outcome of the one attempt to start MPI.
static JOINED: Mutex<Option<Result<Communicator, String>>> = Mutex::new(None);

/// Every call into MPI is made under this lock.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);

struct Session {
    /// A copy of the world, so that other MPI code in the program never meets our messages.
    /// It comes before the universe because it must be dropped first.
    peers: SimpleCommunicator,
    _universe: Universe,
    process: Process,
    /// Buffers that have been sent, to receive into.
    pool: Pool,
    /// That of the last exchange; it also limits the wait at exit.
    timeout: Duration,
    failure: Option<(String, Option<Watchdog>)>,
}

// SAFETY: MPI was started with `Threading::Serialized`, which lets any thread use its handles while
// no other does, and a session is only reached through the lock of `SESSION`.
#[expect(unsafe_code)]
unsafe impl Send for Session {}

fn with_session<T>(call: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    lock(&SESSION).as_mut().map_or_else(|| Err(Error::new("MPI has been shut down")), call)
}

/// Starts MPI, or hands out the rank that it was started as.
pub(crate) fn join(world: World, timeout: Duration) -> Result<Communicator> {
    let mut joined = lock(&JOINED);
    let joined = joined.get_or_insert_with(|| start(world, timeout).map_err(|e| e.to_string()));
    joined.clone().context(|| format!("cannot start MPI as {world}"))
}

fn start(world: World, timeout: Duration) -> Result<Communicator> {
    let process = Process { rank: world.rank(), size: world.size() };
    let cause = format!("not all ranks reached Communicator::from_env within {timeout:?}");
    let _watchdog = Watchdog::arm(process.rank, timeout, cause)?;
    let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Serialized) else {
        bail!("other code has already initialised it");
    };
    let peers = universe.world().duplicate();
    let (rank, size) = (peers.rank(), peers.size());
    let pool = Pool::default();
    *lock(&SESSION) =
        Some(Session { peers, _universe: universe, process, pool, timeout, failure: None });

    ensure!(
        (usize::try_from(rank), usize::try_from(size)) == (Ok(process.rank), Ok(process.size)),
        "MPI says that this is rank {rank} of {size}: the launcher's variables are stale, or it \
         does not belong to this MPI library (with Slurm, try `srun --mpi=pmix`)"
    );
    ensure!(threading >= Threading::Serialized, "the library lacks MPI_THREAD_SERIALIZED");
    ending::end_at_exit()?;
    Ok(Communicator::over(process, timeout))
}

/// This process as a transport.
#[derive(Clone, Copy)]
struct Process {
    rank: usize,
    size: usize,
}

impl Transport for Process {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange(&self, outgoing: Vec<Vec<u8>>, timeout: Duration) -> Result<Vec<Vec<u8>>> {
        exchange::run(Kind::Data, outgoing, timeout)
    }

    fn fail(&self, cause: &str) {
        // With no session the process is already ending, and its peers have been told.
        let _ = with_session(|session| {
            // Without the watchdog's thread the job still ends, when any rank exits.
            let watchdog = Watchdog::arm(self.rank, session.timeout.min(GRACE), cause.to_owned());
            session.failure = Some((cause.to_owned(), watchdog.ok()));
            exchange::announce_failure(session, cause);
            Ok(())
        });
    }
}
