//! Which value of a metric belongs to the weights that are about to be saved.

use firebox_checkpoint::{Goal, Score};
use firebox_core::{Result, bail};
use firebox_engine::State;

#[derive(Debug)]
pub(super) struct Best {
    pub(super) count: usize,
    pub(super) metric: String,
    pub(super) goal: Goal,
    /// Values up to this revision are of earlier weights. The iteration alone cannot tell, because
    /// the end of an epoch may update the weights once more.
    stale: u64,
    seen: u64,
}

impl Best {
    pub(super) fn new(count: usize, metric: String, goal: Goal) -> Self {
        Self { count, metric, goal, stale: 0, seen: 0 }
    }

    /// Moves on to the next point at which a checkpoint could be taken.
    pub(super) fn advance(&mut self, state: &State) {
        (self.stale, self.seen) = (self.seen, state.metrics().revision());
    }

    /// The metric's value, if it was published for the weights as they are now.
    pub(super) fn score(&self, state: &State) -> Result<Option<Score>> {
        let reading = state.metrics().get(&self.metric);
        let reading =
            reading.filter(|r| r.revision > self.stale && r.iteration == state.iteration());
        let Some(reading) = reading else { return Ok(None) };
        let Some(value) = reading.value.as_scalar() else {
            bail!("checkpoints cannot be ranked by `{}`, which is not one number", self.metric);
        };
        Ok(Some(Score::new(&self.metric, self.goal, value)))
    }
}
