//! The metrics that sweep a threshold over every score.

use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::task::Kind;
use super::{Average, Task, classifier, with_average};
use crate::Input;
use crate::check::{self, IGNORED};
use crate::error::require;
use crate::totals::{Sum, Totals, fit, merge_fields, ratio, require_samples};

/// The scores that one class got, by whether it was the target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Column {
    positives: Vec<f64>,
    negatives: Vec<f64>,
}

impl Totals for Column {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.positives.extend(&other.positives);
        self.negatives.extend(&other.negatives);
        Ok(())
    }
}

/// Where the positives with one score stand among all scores.
struct Step {
    positives: usize,
    positives_above: usize,
    negatives: usize,
    negatives_above: usize,
}

impl Column {
    fn push(&mut self, score: f64, is_positive: bool) {
        if is_positive { &mut self.positives } else { &mut self.negatives }.push(score);
    }

    /// Visits each distinct score of a positive, from the highest down.
    fn sweep(&self, mut visit: impl FnMut(Step)) {
        let Self { mut positives, mut negatives } = self.clone();
        positives.sort_unstable_by(|a, b| b.total_cmp(a));
        negatives.sort_unstable_by(|a, b| b.total_cmp(a));
        let mut positives_above = 0;
        for tied in positives.chunk_by(|a, b| a == b) {
            let negatives_above = negatives.partition_point(|&score| score > tied[0]);
            let negatives = negatives[negatives_above..].partition_point(|&score| score == tied[0]);
            visit(Step { positives: tied.len(), positives_above, negatives, negatives_above });
            positives_above += tied.len();
        }
    }

    /// NaN unless there are both positives and negatives.
    fn roc_auc(&self) -> f64 {
        let mut half_wins = 0;
        self.sweep(|step| {
            let below = self.negatives.len() - step.negatives_above - step.negatives;
            half_wins += step.positives as u128 * (2 * below + step.negatives) as u128;
        });
        half_wins as f64 / (2.0 * self.positives.len() as f64 * self.negatives.len() as f64)
    }

    fn average_precision(&self) -> f64 {
        let mut sum = Sum::default();
        self.sweep(|step| {
            let hits = step.positives_above + step.positives;
            let precision = hits as f64 / (hits + step.negatives_above + step.negatives) as f64;
            sum.add(precision * step.positives as f64);
        });
        ratio(sum.value(), self.positives.len() as f64)
    }
}

/// A column for each class, from the first counted position on. A binary task has one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Columns(Vec<Column>);

merge_fields!(Columns { 0 });

impl Columns {
    fn add(&mut self, task: &Task, batch: &Input) -> Result<()> {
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

    fn averaged(&self, settings: &Settings, area: fn(&Column) -> f64) -> Result<Value> {
        require_samples(!self.0.is_empty())?;
        let mean = |weight: &dyn Fn(usize) -> f64| {
            let weighed = (0..self.0.len()).filter(|&class| weight(class) > 0.0);
            match weighed.clone().map(weight).sum::<f64>() {
                // No column has a positive, so all have the same value.
                0.0 => area(&self.0[0]),
                total => weighed.map(|at| weight(at) * area(&self.0[at])).sum::<f64>() / total,
            }
        };
        let value = match settings.task.average(settings.average)? {
            Average::PerClass => return Ok(Value::Vector(self.0.iter().map(area).collect())),
            _ if settings.task.kind() == Kind::Binary => area(&self.0[0]),
            Average::Binary | Average::Macro => {
                mean(&|class| (!settings.task.ignores(class)).into())
            }
            Average::Weighted => mean(&|class| self.0[class].positives.len() as f64),
            Average::Micro => {
                let mut pooled = Column::default();
                self.0.iter().try_for_each(|column| pooled.merge(column))?;
                area(&pooled)
            }
        };
        require!(!value.is_nan(), Undefined, "a class is never the target, or always");
        Ok(value.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
    average: Option<Average>,
}

impl Settings {
    fn validate(&self) -> Result<()> {
        self.task.average(self.average)?;
        self.task.validate()
    }
}

macro_rules! curve {
    ($(#[$docs:meta])* $type:ident, $name:literal, $area:expr) => {
        classifier! {
            $(#[$docs])*
            ///
            /// It is exact, so every score is read and kept, in 8 bytes. Each class is scored
            /// against the rest. No softmax is applied, so give multiclass probabilities and not
            /// logits.
            $type(Settings, Columns), $name,
            validate: Settings::validate,
            reduce: keep_scores,
            compute: |columns, settings| columns.averaged(settings, $area),
        }

        with_average!($type);
    };
}

curve! {
    /// The area under the ROC curve: how often a positive outscores a negative, a tie being a half.
    ///
    /// A class that is never the target is NaN under [`Average::PerClass`], makes
    /// [`Average::Macro`] undefined unless it is the ignored one, and has no weight under [`Average::Weighted`].
    RocAuc, "roc_auc", Column::roc_auc
}

curve! {
    /// The precision at each distinct score, weighted by the recall gained there. A class that is
    /// never the target scores 0.
    AveragePrecision, "average_precision", Column::average_precision
}
