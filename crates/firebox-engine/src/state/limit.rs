use serde::{Deserialize, Serialize};

use crate::Refusal;

/// How long a run lasts.
///
/// The default keeps the limit of a run that goes on, and is one epoch for a run that starts over.
///
/// ```
/// # use firebox_engine::{Engine, Limit};
/// let mut engine = Engine::new(firebox_core::Host::new(), (), |_, _: &u64| Ok(()));
/// engine.run(0.., Limit::iterations(250).epoch_length(100))?;
/// assert_eq!((engine.state().epoch(), engine.state().iteration()), (3, 250));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub(crate) bound: Option<Bound>,
    pub(crate) epoch_length: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Bound {
    Epochs(u64),
    Iterations(u64),
    Updates(u64),
}

impl Limit {
    /// Runs until `epochs` epochs are done in all.
    pub fn epochs(epochs: u64) -> Self {
        Self { bound: Some(Bound::Epochs(epochs)), epoch_length: None }
    }

    /// Runs until `iterations` iterations are done in all.
    pub fn iterations(iterations: u64) -> Self {
        Self { bound: Some(Bound::Iterations(iterations)), epoch_length: None }
    }

    /// Runs until the engine's learner has made `updates` updates in all. With accumulation an update
    /// takes several iterations, and one that is skipped does not count.
    ///
    /// The run fails unless the engine was made by `trainer`, or has an `Optimize` attached.
    pub fn updates(updates: u64) -> Self {
        Self { bound: Some(Bound::Updates(updates)), epoch_length: None }
    }

    /// Makes an epoch `iterations` long instead of one pass over the data. The data carries over
    /// from one epoch to the next, and is opened again when it runs out.
    #[must_use]
    pub fn epoch_length(self, iterations: u64) -> Self {
        Self { epoch_length: Some(iterations), ..self }
    }

    pub(crate) fn check(self) -> Result<(), Refusal> {
        let is_zero =
            matches!(self.bound, Some(Bound::Epochs(0) | Bound::Iterations(0) | Bound::Updates(0)));
        if is_zero || self.epoch_length == Some(0) { Err(Refusal::Zero) } else { Ok(()) }
    }

    pub(crate) fn same_epoch_length(self, held: u64) -> Result<u64, Refusal> {
        match self.epoch_length {
            Some(given) if given != held => Err(Refusal::EpochLengthMismatch { held, given }),
            _ => Ok(held),
        }
    }
}

impl Bound {
    pub(crate) fn not_behind(
        self,
        epoch: u64,
        iteration: u64,
        updates: u64,
    ) -> Result<Self, Refusal> {
        let (limit, reached, counter) = match self {
            Self::Epochs(limit) => (limit, epoch, "epoch"),
            Self::Iterations(limit) => (limit, iteration, "iteration"),
            Self::Updates(limit) => (limit, updates, "update"),
        };
        let behind = Refusal::LimitBehindState { limit, reached, counter };
        if limit < reached { Err(behind) } else { Ok(self) }
    }
}
