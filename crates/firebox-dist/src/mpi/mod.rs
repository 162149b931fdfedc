//! Ranks as processes, over MPI.
//!
//! MPI starts once in a process and cannot take back a message, so there is one session, which
//! lasts until the process exits. `MPI_Finalize` waits for every rank without a limit. It is called
//! only after all have said that they are leaving; any other end aborts the job.

mod ending;
mod exchange;
mod session;
mod transfer;

use std::sync::Mutex;
use std::time::Duration;

use firebox_core::{Context, Result, bail, ensure};
use mpi::Threading;
use mpi::topology::Communicator as _;

use self::ending::Watchdog;
use self::exchange::Kind;
use self::session::{Process, SESSION, Session, with_session};
use crate::environment::{Place, RUN_ALONE, Size};
use crate::pool::Pool;
use crate::transport::lock;
use crate::{Communicator, Transport};

/// How long a failed rank may take to save what it can, before the job is aborted for it.
const GRACE: Duration = Duration::from_secs(30);

/// The outcome of the one attempt to start MPI.
static JOINED: Mutex<Option<Result<Communicator, String>>> = Mutex::new(None);

/// Starts MPI, or hands out the rank that it was started as.
pub(crate) fn join(place: Place, timeout: Duration) -> Result<Communicator> {
    let mut joined = lock(&JOINED);
    let joined = joined.get_or_insert_with(|| start(place, timeout).map_err(|e| e.to_string()));
    joined.clone().context(|| format!("cannot start MPI as {place}"))
}

fn start(place: Place, timeout: Duration) -> Result<Communicator> {
    let cause = format!("not all ranks reached Communicator::from_env within {timeout:?}");
    let _watchdog = Watchdog::arm(place.rank, timeout, cause)?;
    let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Serialized) else {
        bail!("other code has already initialised it");
    };
    let peers = universe.world().duplicate();
    // MPI's ranks and sizes are never negative.
    let process @ Process { rank, size } =
        Process { rank: peers.rank() as usize, size: peers.size() as usize };
    let pool = Pool::default();
    *lock(&SESSION) =
        Some(Session { peers, _universe: universe, process, pool, timeout, failure: None });

    let is_expected = match place.size {
        Size::Known(told) => size == told,
        // A library that does not know the launcher starts each process as a job of its own.
        Size::Unknown(_) => size > 1,
    };
    ensure!(
        rank == place.rank && is_expected,
        "MPI says that this is rank {rank} of {size}: the launcher's variables are stale, or it \
         does not belong to this MPI library (with Slurm, try `srun --mpi=pmix`); if the job is \
         this one process, {RUN_ALONE}"
    );
    ensure!(threading >= Threading::Serialized, "the library lacks MPI_THREAD_SERIALIZED");
    ending::end_at_exit()?;
    Ok(Communicator::over(process, timeout))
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
            let _ = Watchdog::arm(self.rank, session.timeout.min(GRACE), cause.to_owned())
                .map(Watchdog::leave_armed);
            session.failure = Some(cause.to_owned());
            exchange::announce_failure(session, cause);
            Ok(())
        });
    }
}
