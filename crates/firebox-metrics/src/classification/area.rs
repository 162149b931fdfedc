//! The areas under the curves of a threshold that sweeps over every score.

use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::macros::{classifier, with_average};
use super::scores::{Column, Columns};
use super::task::{Average, Kind, Task};
use crate::Input;
use crate::error::require;
use crate::totals::sums::Sum;
use crate::totals::{Totals, ratio, require_samples};

/// NaN unless there are both positives and negatives.
fn roc_auc(column: &Column) -> f64 {
    let trapezoids = column.sweep().map(|(before, step)| {
        (step.negatives - before.negatives) as u128 * (step.positives + before.positives) as u128
    });
    let pairs = column.positives.len() as f64 * column.negatives.len() as f64;
    trapezoids.sum::<u128>() as f64 / (2.0 * pairs)
}

fn average_precision(column: &Column) -> f64 {
    let terms = column.sweep().map(|(before, step)| {
        let precision = step.positives as f64 / (step.positives + step.negatives) as f64;
        precision * (step.positives - before.positives) as f64
    });
    ratio(Sum::from_iter(terms).value(), column.positives.len() as f64)
}

impl Columns {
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

macro_rules! area {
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

area! {
    /// The area under the ROC curve: how often a positive outscores a negative, a tie being a half.
    ///
    /// A class that is never the target is NaN under [`Average::PerClass`], makes
    /// [`Average::Macro`] undefined unless it is the ignored one, and has no weight under
    /// [`Average::Weighted`].
    RocAuc, "roc_auc", roc_auc
}

area! {
    /// The precision at each distinct score, weighted by the recall gained there. A class that is
    /// never the target scores 0.
    AveragePrecision, "average_precision", average_precision
}
