use serde::{Deserialize, Serialize};

use super::limit::Bound;
use crate::{Limit, Refusal, State};

/// An engine's bare counters and limit, for [`Engine::load_counters`](crate::Engine::load_counters).
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Counters, Engine, Limit};
///
/// let mut engine = Engine::new(Host::new(), 0, |cx, _: &u8| Ok(*cx.user += 1));
/// engine.load_counters(Counters::at_epoch(2, Limit::epochs(3).epoch_length(4)))?;
/// engine.run([0; 4], Limit::default())?;
/// assert_eq!((*engine.user(), engine.state().iteration()), (4, 12));
/// # Ok::<(), firebox_core::Error>(())
/// ```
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
            (Bound::Updates(_), _) => return Err(Refusal::MissingLimit),
            (Bound::Epochs(_), None) => return Err(Refusal::MissingEpochLength),
        };
        if bound.is_none() && iteration > 0 {
            return Err(Refusal::MissingLimit);
        }
        state.bound = bound.map(|bound| bound.not_behind(epoch, iteration, 0)).transpose()?;
        (state.epoch, state.iteration, state.epoch_length) = (epoch, iteration, epoch_length);
        // The learner supplies the count of updates when the run starts.
        (state.iteration_in_epoch, state.updates) = (0, None);
        Ok(())
    }
}
