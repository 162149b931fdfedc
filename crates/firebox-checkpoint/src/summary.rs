use std::cmp::Ordering;
use std::collections::BTreeMap;

/// Where a run stood when a checkpoint was taken. It is kept as text, in the manifest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of iterations done.
    pub iteration: u64,
    /// The epoch, counted from 1.
    pub epoch: u64,
    /// The latest value of each metric.
    pub metrics: BTreeMap<String, f64>,
    /// Why the run stopped here, if it did.
    pub stopped: Option<String>,
    /// How good these very weights are. Only checkpoints with a score compete to be the best.
    pub score: Option<Score>,
}

impl Summary {
    pub(crate) fn new(iteration: u64, epoch: u64) -> Self {
        Self { iteration, epoch, metrics: BTreeMap::new(), stopped: None, score: None }
    }
}

/// Which end of a metric is the good one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Lower is better, as for a loss.
    Minimize,
    /// Higher is better, as for an accuracy.
    Maximize,
}

/// The value of the metric by which checkpoints are ranked.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The metric's name.
    pub metric: String,
    /// Whether lower or higher is better.
    pub goal: Goal,
    /// The metric's value. A NaN counts as no score.
    pub value: f64,
    /// The data that it was measured on, if that is known.
    pub(crate) basis: Option<String>,
}

impl Score {
    pub(crate) fn new(metric: impl Into<String>, goal: Goal, value: f64) -> Self {
        Self { metric: metric.into(), goal, value, basis: None }
    }

    pub(crate) fn is_comparable_to(&self, other: &Self) -> bool {
        let bases = self.basis.as_ref().zip(other.basis.as_ref());
        self.metric == other.metric && self.goal == other.goal && bases.is_none_or(|(a, b)| a == b)
    }

    /// Sorts the better score first.
    pub(crate) fn rank_against(&self, other: &Self) -> Ordering {
        let ascending = self.value.partial_cmp(&other.value).unwrap_or(Ordering::Equal);
        match self.goal {
            Goal::Minimize => ascending,
            Goal::Maximize => ascending.reverse(),
        }
    }
}
