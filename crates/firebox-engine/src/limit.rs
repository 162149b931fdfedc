use serde::{Deserialize, Serialize};

use crate::State;

/// How long a run lasts.
///
/// The default keeps the limit of a run that goes on, and is one epoch for a run that starts over.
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

    /// Makes an epoch `iterations` long instead of one pass over the data. The data carries over
    /// from one epoch to the next, and is opened again when it runs out.
    #[must_use]
    pub fn epoch_length(self, iterations: u64) -> Self {
        Self { epoch_length: Some(iterations), ..self }
    }

    pub(crate) fn check(self) -> Result<(), Refusal> {
        let is_zero = matches!(self.bound, Some(Bound::Epochs(0) | Bound::Iterations(0)));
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
    pub(crate) fn not_behind(self, epoch: u64, iteration: u64) -> Result<Self, Refusal> {
        let (limit, reached) = match self {
            Self::Epochs(limit) => (limit, epoch),
            Self::Iterations(limit) => (limit, iteration),
        };
        if limit < reached { Err(Refusal::LimitBehindState { limit, reached }) } else { Ok(self) }
    }
}

/// Why a run did not begin. [`Error::find`](firebox_core::Error::find) gets it from an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The data says that it has no batch.
    #[error("the data has no batch")]
    EmptyData,
    /// No epoch length is given, and there is no data to take it from.
    #[error("with no data to take it from, an epoch length is needed: use `Limit::epoch_length`")]
    MissingEpochLength,
    /// Counters were loaded that have no limit to go on to.
    #[error("counters need a limit of epochs or iterations, or the next run would start over")]
    MissingLimit,
    /// A limit or the epoch length is zero.
    #[error("a limit and an epoch length must be 1 or more, not 0")]
    Zero,
    /// The run was limited by epochs and now by iterations, or the reverse.
    #[error("a run cannot switch between a limit of epochs and one of iterations; reset it first")]
    LimitKindChanged,
    /// The run is already past the new limit.
    #[error("the limit is {limit}, but the run has already reached {reached}")]
    #[non_exhaustive]
    LimitBehindState {
        /// The new limit.
        limit: u64,
        /// The counter that it limits.
        reached: u64,
    },
    /// The run goes on with another epoch length.
    #[error("the run's epochs have {held} iterations, so it cannot go on with {given}")]
    #[non_exhaustive]
    EpochLengthMismatch {
        /// The run's epoch length.
        held: u64,
        /// The new one.
        given: u64,
    },
}

/// An engine's bare counters and limit, for [`Engine::load_counters`](crate::Engine::load_counters).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    reached: Bound,
    limit: Limit,
}

impl Counters {
    /// After `iteration` iterations. The epoch follows from the epoch length in `limit`.
    pub fn at_iteration(iteration: u64, limit: Limit) -> Self {
        Self { reached: Bound::Iterations(iteration), limit }
    }

    /// After `epoch` whole epochs, whose length `limit` must give.
    pub fn at_epoch(epoch: u64, limit: Limit) -> Self {
        Self { reached: Bound::Epochs(epoch), limit }
    }

    pub(crate) fn of(state: &State) -> Self {
        let epoch_length = state.epoch_length.filter(|&length| length > 0);
        // An engine that has been reset has no limit, and its next run counts from 0.
        let iteration = if state.bound.is_some() { state.iteration } else { 0 };
        Self::at_iteration(iteration, Limit { bound: state.bound, epoch_length })
    }

    pub(crate) fn apply(self, state: &mut State) -> Result<(), Refusal> {
        self.limit.check()?;
        let Limit { bound, epoch_length } = self.limit;
        let (epoch, iteration) = match (self.reached, epoch_length) {
            (Bound::Iterations(iteration), Some(length)) => (iteration / length, iteration),
            (Bound::Iterations(iteration), None) => (0, iteration),
            (Bound::Epochs(epoch), Some(length)) => (epoch, epoch.saturating_mul(length)),
            (Bound::Epochs(_), None) => return Err(Refusal::MissingEpochLength),
        };
        if bound.is_none() && iteration > 0 {
            return Err(Refusal::MissingLimit);
        }
        state.bound = bound.map(|bound| bound.not_behind(epoch, iteration)).transpose()?;
        (state.epoch, state.iteration, state.epoch_length) = (epoch, iteration, epoch_length);
        state.iteration_in_epoch = 0;
        Ok(())
    }
}
