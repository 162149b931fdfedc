use std::cell::Cell;
use std::fmt;
use std::sync::OnceLock;

use firebox_core::{Result, bail, ensure};

use crate::environment::{self, Place, RUN_ALONE, Size};
use crate::launcher::Launcher;
use crate::scoped::with_value;

thread_local! {
    static ENTERED: Cell<Option<World>> = const { Cell::new(None) };
}

/// The job's size, once MPI has told it.
static JOINED_SIZE: OnceLock<usize> = OnceLock::new();

/// A rank's place in its job.
///
/// ```
/// use firebox_dist::World;
///
/// let world = World::current()?;
/// let device = world.local_rank().unwrap_or(0);
/// println!("{world} takes device {device}");
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct World {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) local_rank: Option<usize>,
    pub(crate) launcher: Launcher,
}

impl World {
    /// The world that this thread has [entered](Self::enter), or else the one that the
    /// [launcher's](Launcher) variables describe now. With no launcher it is rank 0 of 1.
    ///
    /// # Errors
    ///
    /// If the variables are malformed or half set, or make one of a job's processes a world of one.
    /// Also if they give no size, until [`Communicator::from_env`](crate::Communicator::from_env)
    /// has asked MPI for it. The error names the variable.
    pub fn current() -> Result<Self> {
        let Place { rank, size, local_rank, launcher } = Self::place()?;
        let size = match (size, JOINED_SIZE.get()) {
            (Size::Known(size), _) | (_, Some(&size)) => size,
            (Size::Unknown(name), None) => bail!(
                "{name} is {rank}, but no variable tells the size of the job: call \
                 Communicator::from_env first, in a build with firebox's feature `mpi`, or {RUN_ALONE}"
            ),
        };
        Ok(Self { rank, size, local_rank, launcher })
    }

    /// What is known of the current world without asking MPI.
    pub(crate) fn place() -> Result<Place> {
        ENTERED.get().map_or_else(environment::detect, |world| Ok(world.to_place()))
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn learn_size(size: usize) {
        JOINED_SIZE.get_or_init(|| size);
    }

    fn to_place(self) -> Place {
        let Self { rank, size, local_rank, launcher } = self;
        Place { rank, size: Size::Known(size), local_rank, launcher }
    }

    /// Rank `rank` of `size`, whatever the environment says.
    ///
    /// # Errors
    ///
    /// Unless `rank` is below `size`.
    pub fn new(rank: usize, size: usize) -> Result<Self> {
        ensure!(rank < size, "there is no rank {rank} in a world of size {size}");
        Ok(Self { rank, size, local_rank: None, launcher: Launcher::Explicit })
    }

    /// Sets the rank among those on the same machine.
    #[must_use]
    pub fn with_local_rank(self, local_rank: usize) -> Self {
        Self { local_rank: Some(local_rank), ..self }
    }

    /// Makes this the [current](Self::current) world of this thread while `call` runs.
    ///
    /// ```
    /// use firebox_dist::{World, rank_zero_call};
    ///
    /// assert_eq!(World::new(3, 4)?.enter(|| rank_zero_call(|| "ran"))?, None);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    pub fn enter<T>(self, call: impl FnOnce() -> T) -> T {
        with_value(&ENTERED, Some(self), call)
    }

    /// The rank among all of the job's, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rank among those on the same machine, if the launcher tells it.
    pub fn local_rank(&self) -> Option<usize> {
        self.local_rank
    }

    /// Where the numbers came from. Worth logging: stale variables look just like live ones.
    pub fn launcher(&self) -> Launcher {
        self.launcher
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_place().fmt(f)
    }
}
