//! Every score, kept by class for the metrics that sweep a threshold over them.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::task::{Kind, Task};
use crate::Input;
use crate::check::{self, IGNORED};
use crate::totals::{Totals, fit, merge_fields};

/// The scores that one class got, by whether it was the target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Column {
    pub(super) positives: Vec<f64>,
    pub(super) negatives: Vec<f64>,
}

impl Totals for Column {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.positives.extend(&other.positives);
        self.negatives.extend(&other.negatives);
        Ok(())
    }
}

/// How many scores of each kind are at or above a threshold.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub(super) threshold: f64,
    pub(super) positives: usize,
    pub(super) negatives: usize,
}

impl Column {
    fn push(&mut self, score: f64, is_positive: bool) {
        if is_positive { &mut self.positives } else { &mut self.negatives }.push(score);
    }

    /// Lowers the threshold to each distinct score in turn. Gives the step before, and the new one.
    pub(super) fn sweep(&self) -> impl Iterator<Item = (Step, Step)> {
        let Self { mut positives, mut negatives } = self.clone();
        positives.sort_unstable_by(|a, b| b.total_cmp(a));
        negatives.sort_unstable_by(|a, b| b.total_cmp(a));
        let mut step = Step::default();
        std::iter::from_fn(move || {
            let (positives, negatives) =
                (&positives[step.positives..], &negatives[step.negatives..]);
            let next = positives.first().into_iter().chain(negatives.first());
            // Adding zero makes the threshold of -0 and 0 the same, whichever came first.
            let threshold = next.copied().max_by(f64::total_cmp)? + 0.0;
            let tied = |scores: &[f64]| {
                scores
                    .iter()
                    .take_while(|&&score| (score + 0.0).total_cmp(&threshold).is_ge())
                    .count()
            };
            let (positives, negatives) =
                (step.positives + tied(positives), step.negatives + tied(negatives));
            let before = std::mem::replace(&mut step, Step { threshold, positives, negatives });
            Some((before, step))
        })
    }
}

/// A column for each class, or one for a binary task. It is empty until a position is counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Columns(pub(super) Vec<Column>);

merge_fields!(Columns { 0 });

impl Columns {
    pub(super) fn add(&mut self, task: &Task, batch: &Input) -> Result<()> {
        let (axis, shape) = (task.score_axis(batch)?, batch.shape(0)?);
        let targets = task.targets(batch, 1, axis.map_or(2, |axis| shape[axis]))?;
        // The scores of one position lie `area` apart.
        let (classes, area) =
            axis.map_or((1, 1), |axis| (shape[axis], shape[axis + 1..].iter().product()));
        let is_counted = |at: usize| targets[at / (classes * area) * area + at % area] != IGNORED;
        let scores = check::finite_where("scores", batch.tensor(0)?, is_counted)?;
        if targets.iter().all(|&target| target == IGNORED) {
            return Ok(());
        }
        let counted = targets.into_iter().enumerate().filter(|&(_, target)| target != IGNORED);
        if axis.is_none() {
            let labels = if let Kind::Multilabel(labels) = task.kind() { labels } else { 1 };
            fit(&mut self.0, labels)?;
            counted.for_each(|(at, target)| self.0[at % labels].push(scores[at], target == 1));
            return Ok(());
        }
        fit(&mut self.0, classes)?;
        for (position, target) in counted {
            let first = position / area * area * classes + position % area;
            for (class, column) in self.0.iter_mut().enumerate() {
                column.push(scores[first + class * area], class == target as usize);
            }
        }
        Ok(())
    }
}
