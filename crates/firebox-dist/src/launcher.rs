use std::fmt;

/// The program or setting that gave this process its rank.
///
/// Launchers nest and pass on each other's variables, so the first of these whose rank and size
/// are both set gives the numbers:
///
/// | Launcher | Rank | Size | Local rank |
/// |---|---|---|---|
/// | `Explicit` | `FIREBOX_RANK` | `FIREBOX_WORLD_SIZE` | `FIREBOX_LOCAL_RANK` |
/// | `Torchrun` | `RANK` | `WORLD_SIZE` | `LOCAL_RANK` |
/// | `OpenMpi` | `OMPI_COMM_WORLD_RANK` | `OMPI_COMM_WORLD_SIZE` | `OMPI_COMM_WORLD_LOCAL_RANK` |
/// | `Pmi` | `PMI_RANK` | `PMI_SIZE` | `MPI_LOCALRANKID` |
/// | `OtherMpi` | `MV2_COMM_WORLD_RANK` | `MV2_COMM_WORLD_SIZE` | `MV2_COMM_WORLD_LOCAL_RANK` |
/// | `OtherMpi` | `JSM_NAMESPACE_RANK` | `JSM_NAMESPACE_SIZE` | `JSM_NAMESPACE_LOCAL_RANK` |
/// | `Flux` | `FLUX_TASK_RANK` | `FLUX_JOB_SIZE` | `FLUX_TASK_LOCAL_ID` |
/// | `Slurm` | `SLURM_PROCID` | `SLURM_STEP_NUM_TASKS` | `SLURM_LOCALID` |
///
/// Failing those, the first of these gives the rank, and
/// [`Communicator::from_env`](crate::Communicator::from_env) asks MPI for the size:
///
/// | Launcher | Rank | Local rank |
/// |---|---|---|
/// | `Cray` | `PALS_RANKID`, `ALPS_APP_PE` | `PALS_LOCAL_RANKID` |
/// | `Pmix` | `PMIX_RANK` | |
/// | `Pmi` | `PMI_ID` | `MPI_LOCALRANKID` |
/// | `OtherMpi` | `MP_CHILD`, `MPI_RANKID`, `MPIRUN_RANK` | |
///
/// A missing local rank is taken from another launcher that gives the same rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Launcher {
    /// The `FIREBOX_` variables, or [`World::new`](crate::World::new).
    Explicit,
    /// torchrun, or anything that sets its variables.
    Torchrun,
    /// Open MPI's `mpirun`.
    OpenMpi,
    /// MPICH's `mpiexec`, or `srun --mpi=pmi2`.
    Pmi,
    /// A step of a Slurm job, started by `srun`.
    Slurm,
    /// [`Communicator::run_threads`](crate::Communicator::run_threads).
    Threads,
    /// Nothing: the process is alone.
    None,
    /// A server of PMIx, such as `prterun`.
    Pmix,
    /// Cray's PALS or ALPS.
    Cray,
    /// `flux run`.
    Flux,
    /// MVAPICH's `mpirun_rsh`, or IBM's `jsrun`, POE or Platform MPI.
    OtherMpi,
}

impl Launcher {
    /// Whether MPI can connect the processes that this launcher starts.
    pub(crate) fn starts_mpi(self) -> bool {
        !matches!(self, Self::Explicit | Self::Torchrun | Self::Threads | Self::None)
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Explicit => "explicit settings",
            Self::Torchrun => "torchrun",
            Self::OpenMpi => "Open MPI",
            Self::Pmi => "PMI",
            Self::Slurm => "Slurm",
            Self::Threads => "threads",
            Self::None => "no launcher",
            Self::Pmix => "PMIx",
            Self::Cray => "Cray",
            Self::Flux => "Flux",
            Self::OtherMpi => "another launcher of MPI",
        })
    }
}
