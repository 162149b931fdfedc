//! Confusion matrices, and the agreement that follows from one.

use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::counts::{Class, Tally};
use super::macros::classifier;
use super::task::{Kind, Task};
use crate::error::require;
use crate::totals::{fit, merge_fields, ratio, require_samples};
use crate::{Input, check};

/// The table of so many classes takes 512 MiB.
const MAX_CLASSES: usize = 8192;

/// A row for each target and a column for each prediction. It is empty until a position is counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<Vec<u64>>")]
struct Table(Vec<Vec<u64>>);

merge_fields!(Table { 0 });

impl TryFrom<Vec<Vec<u64>>> for Table {
    type Error = &'static str;

    fn try_from(rows: Vec<Vec<u64>>) -> Result<Self, Self::Error> {
        let is_square = rows.iter().all(|row| row.len() == rows.len());
        is_square.then_some(Self(rows)).ok_or("the table is not square")
    }
}

impl Table {
    fn add(&mut self, task: &Task, batch: &Input) -> Result<()> {
        let decisions = task.decide(batch)?;
        if decisions.counted().next().is_none() {
            return Ok(());
        }
        let classes = decisions.classes()?;
        check::count("classes", classes, MAX_CLASSES)?;
        if self.0.is_empty() {
            self.0 = vec![vec![0; classes]; classes];
        }
        fit(&mut self.0, classes)?;
        decisions.counted().for_each(|(_, prediction, target)| self.0[target][prediction] += 1);
        Ok(())
    }

    /// How often each class is the target, and how often the prediction.
    fn margins(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        require_samples(!self.0.is_empty())?;
        let targets = self.0.iter().map(|row| row.iter().sum::<u64>() as f64).collect();
        let column = |class: usize| self.0.iter().map(|row| row[class]).sum::<u64>() as f64;
        Ok((targets, (0..self.0.len()).map(column).collect()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Settings<O> {
    task: Task,
    option: O,
}

impl<O> Settings<O> {
    fn validate(&self) -> Result<()> {
        self.task.validate_single_label()?;
        match self.task.kind() {
            Kind::Multiclass(Some(classes)) => check::count("classes", classes, MAX_CLASSES),
            _ => Ok(()),
        }
    }
}

/// What the counts of a [`ConfusionMatrix`] are divided by. An empty row or column stays 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Normalize {
    /// Nothing.
    #[default]
    None,
    /// The sum of their row, which puts the recalls on the diagonal.
    Targets,
    /// The sum of their column, which puts the precisions on the diagonal.
    Predictions,
    /// The sum of all.
    All,
}

impl Normalize {
    fn apply(self, count: f64, in_row: f64, in_column: f64, all: f64) -> f64 {
        match self {
            Self::None => count,
            Self::Targets => ratio(count, in_row),
            Self::Predictions => ratio(count, in_column),
            Self::All => ratio(count, all),
        }
    }
}

classifier! {
    /// How often each target (the row) got each prediction (the column).
    ///
    /// It takes a binary or multiclass [`Task`] of at most 8192 classes.
    ConfusionMatrix(Settings<Normalize>, Table), "confusion_matrix",
    validate: Settings::validate,
    reduce: reduce,
    compute: |table, settings| normalized(table, settings.option),
}

impl ConfusionMatrix {
    /// Turns the counts into shares.
    #[must_use]
    pub fn normalize(mut self, by: Normalize) -> Self {
        self.settings.option = by;
        self
    }
}

fn normalized(table: &Table, by: Normalize) -> Result<Value> {
    let (targets, predictions) = table.margins()?;
    let all = targets.iter().sum();
    let row = |(counts, &in_row): (&Vec<u64>, &f64)| {
        let share = |(&count, &column): (&u64, &f64)| by.apply(count as f64, in_row, column, all);
        counts.iter().zip(&predictions).map(share).collect()
    };
    Ok(Value::Matrix(table.0.iter().zip(&targets).map(row).collect()))
}

classifier! {
    /// A table with the confusion matrix of each label on one row: `tn`, `fp`, `fn` and `tp`.
    ///
    /// With a binary or multiclass [`Task`], each class is set against the rest.
    MultilabelConfusionMatrix(Settings<Normalize>, Tally), "multilabel_confusion_matrix",
    validate: |settings| settings.task.validate(),
    reduce: reduce,
    compute: |tally, settings| {
        let rows = tally.each()?.map(|(class, all)| outcomes(class, all, settings.option));
        Ok(Value::table(["tn", "fp", "fn", "tp"], rows.collect()))
    },
}

impl MultilabelConfusionMatrix {
    /// Turns the counts of each label's own matrix into shares.
    #[must_use]
    pub fn normalize(mut self, by: Normalize) -> Self {
        self.settings.option = by;
        self
    }
}

fn outcomes(class: Class, positions: u64, by: Normalize) -> Vec<f64> {
    let [tp, predictions, targets, all] =
        [class.hits, class.predictions, class.targets, positions].map(|count| count as f64);
    let counts = [[all - predictions - targets + tp, predictions - tp], [targets - tp, tp]];
    let (in_rows, in_columns) = ([all - targets, targets], [all - predictions, predictions]);
    let share = |(row, column): (usize, usize)| {
        by.apply(counts[row][column], in_rows[row], in_columns[column], all)
    };
    [(0, 0), (0, 1), (1, 0), (1, 1)].map(share).into()
}

/// What a disagreement costs in [`CohenKappa`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KappaWeights {
    /// Each costs the same.
    #[default]
    None,
    /// The distance between the two classes' indices.
    Linear,
    /// The square of that distance.
    Quadratic,
}

classifier! {
    /// The agreement of predictions and targets beyond chance. It is undefined when chance alone
    /// would never disagree.
    ///
    /// It takes a binary or multiclass [`Task`] of at most 8192 classes.
    CohenKappa(Settings<KappaWeights>, Table), "cohen_kappa",
    validate: Settings::validate,
    reduce: reduce,
    compute: |table, settings| kappa(table, settings.option),
}

impl CohenKappa {
    /// Weighs disagreements, for classes that have an order.
    #[must_use]
    pub fn weights(mut self, weights: KappaWeights) -> Self {
        self.settings.option = weights;
        self
    }
}

fn kappa(table: &Table, weights: KappaWeights) -> Result<Value> {
    let (targets, predictions) = table.margins()?;
    let (mut observed, mut expected) = (0.0, 0.0);
    for (target, counts) in table.0.iter().enumerate() {
        for (prediction, &count) in counts.iter().enumerate() {
            let distance = target.abs_diff(prediction) as f64;
            let cost = match weights {
                KappaWeights::None => distance.min(1.0),
                KappaWeights::Linear => distance,
                KappaWeights::Quadratic => distance * distance,
            };
            observed += cost * count as f64;
            expected += cost * targets[target] * predictions[prediction];
        }
    }
    require!(expected > 0.0, Undefined, "every prediction and target is the same class");
    Ok((1.0 - observed * targets.iter().sum::<f64>() / expected).into())
}
