use std::cell::Cell;
use std::fmt;

use firebox_core::{Result, ensure};

use crate::calls::with_value;
use crate::launcher::{self, Launcher};

thread_local! {
    static ENTERED: Cell<Option<World>> = const { Cell::new(None) };
}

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
    pub(crate) const LONE: Self =
        Self { rank: 0, size: 1, local_rank: Some(0), launcher: Launcher::None };

    /// The world that this thread has [entered](Self::enter), or else the one that the
    /// [launcher's](Launcher) variables describe now. With no launcher it is rank 0 of 1.
    ///
    /// # Errors
    ///
    /// If the variables are malformed or half set. The error names the variable.
    pub fn current() -> Result<Self> {
        ENTERED.get().map_or_else(launcher::detect, Ok)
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
        write!(f, "rank {} of {} ({})", self.rank, self.size, self.launcher)
    }
}
