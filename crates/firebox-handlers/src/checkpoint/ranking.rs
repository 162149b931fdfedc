//! Scores checkpoints by a metric.

use firebox_checkpoint::{Goal, Score, internal};
use firebox_core::{Context, Result};
use firebox_engine::State;

use crate::observation::Observation;

#[derive(Debug)]
pub(super) struct Ranking {
    /// How many of the best to keep.
    pub(super) count: usize,
    pub(super) metric: String,
    pub(super) goal: Goal,
}

impl Ranking {
    /// The score of a checkpoint that is being taken.
    pub(super) fn score(&self, state: &State) -> Result<Option<Score>> {
        self.score_if(state, Observation::is_of_these_weights)
    }

    /// The score for whose sake a checkpoint could be taken now.
    pub(super) fn candidate(&self, state: &State) -> Result<Option<Score>> {
        self.score_if(state, Observation::may_prompt_a_save)
    }

    fn score_if(&self, state: &State, counts: fn(&Observation) -> bool) -> Result<Option<Score>> {
        let Some(seen) = Observation::of(&self.metric, state).filter(counts) else {
            return Ok(None);
        };
        let value = seen.number().context(|| "cannot rank the checkpoints")?;
        Ok(Some(internal::score(&self.metric, self.goal, value, seen.basis.as_deref())))
    }
}
