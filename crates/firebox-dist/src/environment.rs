//! Reads a process's place in its job from the variables that launchers set.
//!
//! Each launcher sets a family of variables and passes on those of the launchers around it, so a
//! process may see several families, of which some are stale. The innermost whole family counts.
//! A family is whole if its rank is set, and also its size if it has a variable for that. The
//! others supply a missing local rank, say whether MPI can connect the job, and expose a world of
//! one that is really one of many processes.

use std::{env, fmt};

use firebox_core::{Error, Result, bail, ensure, warning};

use crate::launcher::Launcher;

/// The remedy that ends each error about a process that may have peers.
pub(crate) const RUN_ALONE: &str = "set FIREBOX_RANK=0 and FIREBOX_WORLD_SIZE=1 to run alone";

/// What the variables say.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) rank: usize,
    pub(crate) size: Size,
    pub(crate) local_rank: Option<usize>,
    pub(crate) launcher: Launcher,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Size {
    Known(usize),
    /// Only MPI knows the size. This is the name of the variable that gave the rank.
    Unknown(&'static str),
}

/// The names of one launcher's variables.
struct Family {
    launcher: Launcher,
    rank: &'static str,
    size: Option<&'static str>,
    local_rank: Option<&'static str>,
}

/// Innermost launcher first, and those without a size last.
static FAMILIES: [Family; 15] = {
    use Launcher::{Cray, Explicit, Flux, OpenMpi, OtherMpi, Pmi, Pmix, Slurm, Torchrun};
    [
        sized(Explicit, ["FIREBOX_RANK", "FIREBOX_WORLD_SIZE", "FIREBOX_LOCAL_RANK"]),
        sized(Torchrun, ["RANK", "WORLD_SIZE", "LOCAL_RANK"]),
        sized(
            OpenMpi,
            ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
        ),
        sized(Pmi, ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"]),
        sized(
            OtherMpi,
            ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"],
        ),
        sized(OtherMpi, ["JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK"]),
        sized(Flux, ["FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID"]),
        // `SLURM_NTASKS` is no use as the size: it counts the job's tasks, not the running step's.
        sized(Slurm, ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"]),
        sizeless(Cray, "PALS_RANKID", Some("PALS_LOCAL_RANKID")),
        sizeless(Cray, "ALPS_APP_PE", None),
        sizeless(Pmix, "PMIX_RANK", None),
        sizeless(Pmi, "PMI_ID", Some("MPI_LOCALRANKID")),
        sizeless(OtherMpi, "MP_CHILD", None),
        sizeless(OtherMpi, "MPI_RANKID", None),
        sizeless(OtherMpi, "MPIRUN_RANK", None),
    ]
};

const fn sized(launcher: Launcher, [rank, size, local_rank]: [&'static str; 3]) -> Family {
    Family { launcher, rank, size: Some(size), local_rank: Some(local_rank) }
}

const fn sizeless(
    launcher: Launcher,
    rank: &'static str,
    local_rank: Option<&'static str>,
) -> Family {
    Family { launcher, rank, size: None, local_rank }
}

pub(crate) fn detect() -> Result<Place> {
    let Some(family) = whole_families().next() else {
        FAMILIES.iter().try_for_each(Family::refuse_half_set)?;
        return Ok(Place {
            rank: 0,
            size: Size::Known(1),
            local_rank: Some(0),
            launcher: Launcher::None,
        });
    };
    let place = family.place()?;
    if place.size == Size::Known(1) && place.launcher != Launcher::Explicit {
        refuse_hidden_peers(place)?;
    }
    Ok(place)
}

/// Fails unless a launcher of MPI has started this process in the given place.
///
/// Job scripts often copy MPI's numbers into torchrun's variables, so those may be set if they
/// agree.
pub(crate) fn ensure_started_for_mpi(place: Place) -> Result<()> {
    let no_transport = format!("this is {place}, but there is no transport to the other ranks");
    let Some(family) = mpi_families().next() else {
        bail!(
            "{no_transport}: start the job with mpirun or srun, from a build with firebox's \
             feature `mpi`"
        );
    };
    let started = family.place()?;
    let names = match place.launcher {
        Launcher::Torchrun => "RANK and WORLD_SIZE",
        _ => "the explicit settings",
    };
    ensure!(
        started.rank == place.rank && (family.size.is_none() || started.size == place.size),
        "{no_transport}: {names} disagree with {started}; drop them to join that job"
    );
    Ok(())
}

/// Warns if MPI's world of one lies in a larger job.
///
/// It is not an error, since each task may be meant to start a run of its own. The first task gets
/// no warning, because it looks just like an `mpirun -n 1` in an allocation.
pub(crate) fn warn_of_copies(place: Place) {
    if place.launcher.starts_mpi()
        && let Some(outer) = mpi_families().find(|family| !is(family.rank, 0))
    {
        warning!(
            "this is {place} and runs alone, though {}: if the tasks of that job should train \
             together, unset the variables of {}",
            describe(outer.rank),
            place.launcher
        );
    }
}

/// Refuses a world of one that would turn each process of a job into a lone copy of the run.
///
/// Container images often set `RANK=0 WORLD_SIZE=1`, and an interactive shell of Slurm is a step
/// of one task.
fn refuse_hidden_peers(place: Place) -> Result<()> {
    let sized = || mpi_families().filter_map(|family| Some((family.rank, family.size?)));
    if place.launcher == Launcher::Torchrun
        && let Some((_, size)) = sized().find(|(_, size)| !is(size, 1))
    {
        bail!(
            "this is {place}, but {}: unset RANK and WORLD_SIZE to join that job, or {RUN_ALONE}",
            describe(size)
        );
    }
    // Most launchers with a size also set `PMIX_RANK`, which is then not a sign of another job.
    let is_repeated = |name| sized().any(|(rank, _)| variable(rank) == variable(name));
    match mpi_families().find(|family| !is_repeated(family.rank)) {
        Some(other) => bail!(
            "this is {place}, but {}: unset the variables of {} to join that job, or {RUN_ALONE}",
            describe(other.rank),
            place.launcher
        ),
        None => Ok(()),
    }
}

fn whole_families() -> impl Iterator<Item = &'static Family> {
    FAMILIES.iter().filter(|family| is_set(family.rank) && family.size.is_none_or(is_set))
}

fn mpi_families() -> impl Iterator<Item = &'static Family> {
    whole_families().filter(|family| family.launcher.starts_mpi())
}

impl Family {
    fn place(&self) -> Result<Place> {
        let size = self.size.map(|name| number(name).map(|size| (name, size))).transpose()?;
        if let Some((name, 0)) = size {
            bail!("{name} is 0, but a job has at least one rank");
        }
        let below_size = |name: &str| -> Result<usize> {
            let value = number(name)?;
            if let Some((size_name, size)) = size {
                ensure!(value < size, "{name} is {value}, but must be below {size_name}={size}");
            }
            Ok(value)
        };
        let rank = below_size(self.rank)?;
        let lenders = FAMILIES.iter().filter(|other| other.launcher.starts_mpi());
        let lent =
            lenders.filter(|other| is(other.rank, rank)).filter_map(|other| other.local_rank);
        let local_rank = self.local_rank.into_iter().chain(lent).find(|name| is_set(name));
        Ok(Place {
            rank,
            size: size.map_or(Size::Unknown(self.rank), |(_, size)| Size::Known(size)),
            local_rank: local_rank.map(below_size).transpose()?,
            launcher: self.launcher,
        })
    }

    /// Called when no family is whole, so any variable of this one lacks its partner.
    fn refuse_half_set(&self) -> Result<()> {
        let Some(size) = self.size else { return Ok(()) };
        let is_slurm = self.launcher == Launcher::Slurm;
        let (set, missing) = if is_set(size) {
            (size, self.rank)
        } else if is_slurm && (is(self.rank, 0) || !is_set(self.rank)) {
            // A batch script has the first task's variables, but is one process until it calls `srun`.
            return Ok(());
        } else if is_set(self.rank) {
            (self.rank, size)
        } else if let Some(local_rank) = self.local_rank.filter(|name| is_set(name)) {
            (local_rank, self.rank)
        } else {
            return Ok(());
        };
        bail!("{missing} is not set, though {set} is: set both, or neither to run alone")
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            Size::Known(size) => write!(f, "rank {} of {size} ({})", self.rank, self.launcher),
            Size::Unknown(name) => write!(f, "rank {} ({}, by {name})", self.rank, self.launcher),
        }
    }
}

/// The variable's text, which is empty if it is not set.
fn variable(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().into_owned()
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

fn is(name: &str, value: usize) -> bool {
    variable(name).parse() == Ok(value)
}

fn describe(name: &str) -> String {
    format!("{name} is {}", variable(name).escape_debug())
}

fn number(name: &str) -> Result<usize> {
    let text = variable(name);
    text.parse().map_err(|_| Error::new(format!("{name} is {text:?}, but must be a whole number")))
}
