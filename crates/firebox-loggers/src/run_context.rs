use firebox_core::Result;
use firebox_core::internal::owner::Checkpoints;

/// Which run a logger writes for. Loggers whose destination other runs can reach get it from the
/// engine, and have the default without one.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunContext {
    pub(crate) checkpoints: Option<Checkpoints>,
    /// The run was over when it was loaded. Until `finalize`, only what it lacks is written.
    pub(crate) is_over: bool,
}

impl RunContext {
    /// Fails if the run's folder has been removed.
    pub(crate) fn check(&self) -> Result<()> {
        self.checkpoints.as_ref().map_or(Ok(()), Checkpoints::check)
    }

    pub(crate) fn is_fork(&self) -> bool {
        self.checkpoints.as_ref().is_some_and(|checkpoints| !checkpoints.owns_remote(None))
    }
}
