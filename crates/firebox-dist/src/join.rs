//! Chooses the transport for the job that the launcher has started.

use firebox_core::Result;

use crate::communicator::{Communicator, timeout_from_env};
use crate::environment::{self, Size};
use crate::threads;
use crate::transport::Lone;
use crate::world::World;

impl Communicator {
    /// Joins the job that [`World::current`] describes: a lone process with no launcher, MPI under
    /// `mpirun`, `srun` and their like, and the thread's own rank inside
    /// [`run_threads`](Self::run_threads). A second call gives another handle on the same rank.
    ///
    /// Under a launcher of MPI, `RANK` and `WORLD_SIZE` may be set too if they agree with it.
    /// Where the [launcher](crate::Launcher) gives a rank but no size, MPI tells the size.
    ///
    /// MPI stays up until the process exits. It is finalised if all ranks exit together; otherwise
    /// the cause is printed and the job is aborted.
    ///
    /// # Errors
    ///
    /// If the variables are malformed, disagree, or tell of ranks that this build cannot connect.
    pub fn from_env() -> Result<Self> {
        if let Some(communicator) = threads::own_communicator() {
            return Ok(communicator);
        }
        let place = World::place()?;
        let timeout = timeout_from_env()?;
        if place.size == Size::Known(1) {
            environment::warn_of_copies(place);
            return Ok(Self::over(Lone, timeout));
        }
        environment::ensure_started_for_mpi(place)?;
        cfg_select! {
            feature = "mpi" => {
                crate::mpi::join(place, timeout).inspect(|ours| World::learn_size(ours.size()))
            }
            _ => {
                firebox_core::bail!(
                    "this is {place}, but there is no transport to the other ranks: \
                     build with firebox's feature `mpi`, or {}",
                    environment::RUN_ALONE
                )
            }
        }
    }
}
