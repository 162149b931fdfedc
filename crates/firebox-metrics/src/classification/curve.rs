//! The curves of a threshold that sweeps over every score of a binary task.

use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::macros::classifier;
use super::scores::{Column, Columns};
use super::task::{Kind, Task};
use crate::Input;
use crate::error::require;
use crate::totals::require_samples;

classifier! {
    /// The ROC curve of a binary [`Task`], which is the default here: a table of
    /// `false_positive_rate`, `true_positive_rate` and `threshold`.
    ///
    /// After the row `[0, 0, inf]` it has one for each distinct score, from the highest down, at which
    /// that score and all above it are positive. It is undefined with only one class. Every score is
    /// read and kept, in 8 bytes.
    ///
    /// ```
    /// use firebox_core::Host;
    /// use firebox_metrics::{Meter, RocCurve};
    ///
    /// let mut roc = Meter::new(Host::new(), RocCurve::new())?;
    /// roc.update((vec![0.75, 0.25], vec![1, 0]))?;
    /// assert_eq!(roc.compute()?.as_rows().unwrap()[1], [0.0, 1.0, 0.75]);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    RocCurve(Settings, Columns), "roc_curve",
    validate: Settings::validate,
    reduce: keep_scores,
    compute: |columns, _| roc(only(columns)?),
}

fn roc(column: &Column) -> Result<Value> {
    let (positives, negatives) = (column.positives.len() as f64, column.negatives.len() as f64);
    require!(positives > 0.0 && negatives > 0.0, Undefined, "the targets are all the same");
    let mut rows = vec![vec![0.0, 0.0, f64::INFINITY]];
    rows.extend(column.sweep().map(|(_, step)| {
        vec![step.negatives as f64 / negatives, step.positives as f64 / positives, step.threshold]
    }));
    Ok(Value::curve(["false_positive_rate", "true_positive_rate", "threshold"], rows, [0, 1]))
}

classifier! {
    /// The precision-recall curve of a binary [`Task`], which is the default here: a table of
    /// `precision`, `recall` and `threshold`.
    ///
    /// It has a row for each distinct score, from the lowest up, at which that score and all above it
    /// are positive, and then the row `[1, 0, inf]`. It is undefined without positives. Every score is
    /// read and kept, in 8 bytes.
    PrecisionRecallCurve(Settings, Columns), "precision_recall_curve",
    validate: Settings::validate,
    reduce: keep_scores,
    compute: |columns, _| precision_recall(only(columns)?),
}

fn precision_recall(column: &Column) -> Result<Value> {
    let positives = column.positives.len() as f64;
    require!(positives > 0.0, Undefined, "no target is positive");
    let mut rows = vec![vec![1.0, 0.0, f64::INFINITY]];
    rows.extend(column.sweep().map(|(_, step)| {
        let hits = step.positives as f64;
        vec![hits / (hits + step.negatives as f64), hits / positives, step.threshold]
    }));
    rows.reverse();
    Ok(Value::curve(["precision", "recall", "threshold"], rows, [1, 0]))
}

fn only(columns: &Columns) -> Result<&Column> {
    require_samples(!columns.0.is_empty())?;
    Ok(&columns.0[0])
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
}

impl Default for Settings {
    fn default() -> Self {
        Self { task: Task::binary() }
    }
}

impl Settings {
    fn validate(&self) -> Result<()> {
        require!(
            self.task.kind() == Kind::Binary,
            InvalidParam,
            "it exists only for a binary task"
        );
        self.task.validate()
    }
}
