//! The metrics that need only three counts for each class.

use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::counts::{Class, Classes};
use super::macros::{classifier, with_average};
use super::task::{Average, Kind, Task};
use crate::totals::ratio;
use crate::{Input, check};

impl Classes {
    /// `score` takes a class and `beta`.
    fn averaged(&self, settings: &Settings, score: fn(Class, f64) -> f64) -> Result<Value> {
        let score = |class| score(class, settings.beta);
        let pooled = self.pooled()?;
        let classes = self.0.iter().copied();
        let mean = |weight: &dyn Fn(usize, Class) -> f64| {
            let weights = classes.clone().enumerate().map(|(index, class)| weight(index, class));
            let weighed = weights.clone().zip(classes.clone());
            ratio(weighed.map(|(weight, class)| weight * score(class)).sum(), weights.sum())
        };
        let is_multilabel = matches!(settings.task.kind(), Kind::Multilabel(_));
        let is_in_macro = |index, class: Class| {
            let is_seen = is_multilabel || class.predictions + class.targets > 0;
            is_seen && !settings.task.ignores(index)
        };
        Ok(match settings.task.average(settings.average)? {
            Average::Binary => score(self.0[self.0.len() - 1]).into(),
            Average::Micro => score(pooled).into(),
            Average::Macro => mean(&|index, class| is_in_macro(index, class).into()).into(),
            Average::Weighted => mean(&|_, class| class.targets as f64).into(),
            Average::PerClass => Value::Vector(classes.map(score).collect()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
    average: Option<Average>,
    beta: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { task: Task::default(), average: None, beta: 1.0 }
    }
}

impl Settings {
    fn validate(&self) -> Result<()> {
        self.task.validate()?;
        self.task.average(self.average)?;
        check::positive("beta", self.beta)
    }
}

macro_rules! averaged {
    ($(#[$docs:meta])* $type:ident, $name:literal, $score:expr) => {
        classifier! {
            $(#[$docs])*
            ///
            /// Counts are pooled over all samples, and 0/0 is 0. See [`Task`] for the inputs.
            $type(Settings, Classes), $name,
            validate: Settings::validate,
            reduce: reduce,
            compute: |classes, settings| classes.averaged(settings, $score),
        }

        with_average!($type);
    };
}

averaged! {
    /// The share of a class's predictions that are right.
    Precision, "precision", |class, _| class.precision()
}

averaged! {
    /// The share of a class's targets that are found.
    Recall, "recall", |class, _| class.recall()
}

averaged! {
    /// The weighted harmonic mean of [`Precision`] and [`Recall`]: F1, unless `beta` is set.
    ///
    /// ```
    /// use firebox_core::{Host, Value};
    /// use firebox_metrics::{FBeta, Meter, Task};
    ///
    /// let mut f1 = Meter::new(Host::new(), FBeta::new().task(Task::binary()))?;
    /// f1.update((vec![0.9, 0.8, 0.1], vec![1, 0, 1]))?;
    /// assert_eq!(f1.compute()?, Value::Scalar(0.5));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    FBeta, "fbeta", Class::f_score
}

impl FBeta {
    /// How many times more recall matters than precision. The default is 1.
    #[must_use]
    pub fn beta(mut self, beta: f64) -> Self {
        self.settings.beta = beta;
        self
    }
}

averaged! {
    /// The intersection of a class's predictions and targets over their union: the Jaccard index.
    Iou, "iou", |class, _| {
        let hits = class.hits as f64;
        ratio(hits, (class.predictions + class.targets) as f64 - hits)
    }
}

averaged! {
    /// The Dice coefficient, which equals F1.
    Dice, "dice", Class::f_score
}

classifier! {
    /// A table with a row for each class or label: `precision`, `recall`, `f1` and `support`, which is
    /// how often it is the target.
    ///
    /// Absent and ignored classes have their rows too, and 0/0 is 0. See [`Task`] for the inputs.
    ClassificationReport(Settings, Classes), "classification_report",
    validate: |settings| settings.task.validate(),
    reduce: reduce,
    compute: |classes, _| report(classes),
}

fn report(classes: &Classes) -> Result<Value> {
    classes.pooled()?;
    let row = |class: &Class| {
        vec![class.precision(), class.recall(), class.f_score(1.0), class.targets as f64]
    };
    Ok(Value::table(["precision", "recall", "f1", "support"], classes.0.iter().map(row).collect()))
}

classifier! {
    /// The Matthews correlation coefficient of a binary or multiclass [`Task`]. It is 0 when the
    /// predictions or the targets are all of one class.
    Mcc(Settings, Classes), "mcc",
    validate: |settings| settings.task.validate_single_label(),
    reduce: reduce,
    compute: |classes, _| mcc(classes),
}

fn mcc(classes: &Classes) -> Result<Value> {
    let Class { hits, targets: count, .. } = classes.pooled()?;
    // In integers, because these differences cancel when one class dominates.
    let product = |left: u64, right: u64| i128::from(left) * i128::from(right);
    let covariance = |agreed: u64, sides: fn(&Class) -> (u64, u64)| {
        let by_chance = classes.0.iter().map(sides).map(|(left, right)| product(left, right));
        (product(agreed, count) - by_chance.sum::<i128>()) as f64
    };
    let spread = covariance(count, |class| (class.predictions, class.predictions))
        * covariance(count, |class| (class.targets, class.targets));
    Ok(ratio(covariance(hits, |class| (class.predictions, class.targets)), spread.sqrt()).into())
}
