//! Reads a [`World`] from the variables that launchers set.

use std::{env, fmt};

use firebox_core::{Error, Result, bail, ensure};

use crate::World;

/// What told a rank its place.
///
/// Launchers nest and pass on each other's variables, so the first of these whose rank and size
/// are both set gives all the numbers:
///
/// | Launcher | Rank | Size | Local rank |
/// |---|---|---|---|
/// | `Explicit` | `FIREBOX_RANK` | `FIREBOX_WORLD_SIZE` | `FIREBOX_LOCAL_RANK` |
/// | `Torchrun` | `RANK` | `WORLD_SIZE` | `LOCAL_RANK` |
/// | `OpenMpi` | `OMPI_COMM_WORLD_RANK` | `OMPI_COMM_WORLD_SIZE` | `OMPI_COMM_WORLD_LOCAL_RANK` |
/// | `Pmi` | `PMI_RANK` | `PMI_SIZE` | `MPI_LOCALRANKID` |
/// | `Slurm` | `SLURM_PROCID` | `SLURM_STEP_NUM_TASKS` | `SLURM_LOCALID` |
///
/// A missing local rank is taken from `SLURM_LOCALID` if `SLURM_PROCID` equals the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Launcher {
    /// The `FIREBOX_` variables, or [`World::new`].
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
        })
    }
}

/// The names of one launcher's variables.
struct Family {
    launcher: Launcher,
    rank: &'static str,
    size: &'static str,
    local_rank: &'static str,
}

// `SLURM_NTASKS` is no use as the size: it counts the job's tasks, not the running step's.
const SLURM: Family =
    Family::new(Launcher::Slurm, ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"]);

/// Innermost launcher first.
const FAMILIES: [Family; 5] = [
    Family::new(Launcher::Explicit, ["FIREBOX_RANK", "FIREBOX_WORLD_SIZE", "FIREBOX_LOCAL_RANK"]),
    Family::new(Launcher::Torchrun, ["RANK", "WORLD_SIZE", "LOCAL_RANK"]),
    Family::new(
        Launcher::OpenMpi,
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ),
    Family::new(Launcher::Pmi, ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"]),
    SLURM,
];

pub(crate) fn detect() -> Result<World> {
    for family in &FAMILIES {
        if let (Some(rank), Some(size)) = (variable(family.rank), variable(family.size)) {
            return family.world(number(family.rank, &rank)?, number(family.size, &size)?);
        }
    }
    FAMILIES.iter().try_for_each(Family::refuse_half_set)?;
    Ok(World::LONE)
}

/// Refuses a torchrun world of one inside a larger job of another launcher.
///
/// A stale `RANK=0 WORLD_SIZE=1`, which container images often set, would otherwise turn each of
/// the job's processes into a lone copy of the run.
pub(crate) fn refuse_hidden_peers(world: World) -> Result<()> {
    if world.launcher != Launcher::Torchrun {
        return Ok(());
    }
    for name in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", SLURM.size] {
        if let Some(size) = variable(name).filter(|size| size != "1") {
            bail!(
                "this is {world}, but {name} is {size}: unset RANK and WORLD_SIZE to join that job, \
                 or set FIREBOX_RANK=0 and FIREBOX_WORLD_SIZE=1 to run alone"
            );
        }
    }
    Ok(())
}

impl Family {
    const fn new(launcher: Launcher, [rank, size, local_rank]: [&'static str; 3]) -> Self {
        Self { launcher, rank, size, local_rank }
    }

    fn world(&self, rank: usize, size: usize) -> Result<World> {
        ensure!(size > 0, "{} is 0, but a job has at least one rank", self.size);
        let below_size = |name: &str, value: usize| -> Result<usize> {
            ensure!(value < size, "{name} is {value}, but must be below {}={size}", self.size);
            Ok(value)
        };
        let local_rank_of = |family: &Self| {
            let name = family.local_rank;
            variable(name).map(|text| below_size(name, number(name, &text)?))
        };
        let rank = below_size(self.rank, rank)?;
        let is_slurm_task = variable(SLURM.rank).is_some_and(|task| task.parse() == Ok(rank));
        let local_rank = match local_rank_of(self) {
            None if is_slurm_task => local_rank_of(&SLURM),
            own => own,
        };
        Ok(World { rank, size, local_rank: local_rank.transpose()?, launcher: self.launcher })
    }

    /// Called when no family is complete, so any variable of this one lacks its partner.
    fn refuse_half_set(&self) -> Result<()> {
        let is_set = |name| variable(name).is_some();
        let (set, missing) = if is_set(self.size) {
            (self.size, self.rank)
        } else if self.launcher == Launcher::Slurm {
            // A batch script has a task's variables, but is one process until it calls `srun`.
            return Ok(());
        } else if is_set(self.rank) {
            (self.rank, self.size)
        } else if is_set(self.local_rank) {
            (self.local_rank, self.rank)
        } else {
            return Ok(());
        };
        bail!("{missing} is not set, though {set} is: set both, or neither to run alone")
    }
}

fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().into_owned())
}

fn number(name: &str, text: &str) -> Result<usize> {
    text.parse().map_err(|_| Error::new(format!("{name} is {text:?}, but must be a whole number")))
}
