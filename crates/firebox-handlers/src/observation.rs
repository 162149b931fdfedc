//! The one rule for whether a metric's value is new, and whether it belongs to the current weights.
//!
//! Early stopping, the plateau and the ranking of checkpoints all go by it. It must not depend on
//! who else reads the metrics, or when. A per-batch or running value is published only when someone
//! reads it. So the engine dates it by its step, and it never causes a checkpoint.

use firebox_core::{Result, Value, bail};
use firebox_engine::State;
use firebox_engine::internal::{is_on_demand, is_since_last_update, metric_basis};
use serde::{Deserialize, Serialize};

/// The epoch and the iteration that a value belongs to.
pub(crate) type Point = (u64, u64);

/// The latest value of one metric.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Observation {
    metric: String,
    value: Value,
    pub(crate) point: Point,
    /// The data that it was measured on, if it is a validation's.
    pub(crate) basis: Option<String>,
    is_of_these_weights: bool,
    is_on_demand: bool,
}

impl Observation {
    /// The value as published so far. Call `Cx::metrics` first to include those made on demand.
    pub(crate) fn of(metric: &str, state: &State) -> Option<Self> {
        let reading = state.metrics().get(metric)?;
        let is_on_demand = is_on_demand(reading);
        Some(Self {
            metric: metric.into(),
            value: reading.value.clone(),
            point: (reading.epoch, reading.iteration),
            basis: metric_basis(state, metric).map(Into::into),
            is_of_these_weights: reading.iteration == state.iteration()
                && (is_on_demand || is_since_last_update(state, reading)),
            is_on_demand,
        })
    }

    /// Whether it is new to someone whose last value was of `seen`. A point has one value, however
    /// often that is published.
    pub(crate) fn is_new_since(&self, seen: Option<Point>) -> bool {
        seen != Some(self.point)
    }

    /// Whether a checkpoint that is taken now may have it as its score.
    pub(crate) fn is_of_these_weights(&self) -> bool {
        self.is_of_these_weights
    }

    /// Whether it may bring about a checkpoint that would not be taken anyway.
    pub(crate) fn may_prompt_a_save(&self) -> bool {
        self.is_of_these_weights && !self.is_on_demand
    }

    pub(crate) fn number(&self) -> Result<f64> {
        match self.value.as_scalar() {
            Some(number) => Ok(number),
            None => bail!("`{}` is a list, but only a single number can be watched", self.metric),
        }
    }
}
