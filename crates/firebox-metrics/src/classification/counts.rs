//! The counts of each class, or of each label of a multilabel task.

use std::ops::Range;

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::task::{Decisions, Kind, Task};
use crate::Input;
use crate::totals::{Totals, fit, merge_fields, quotient, ratio, require_samples};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Class {
    pub(crate) hits: u64,
    pub(crate) predictions: u64,
    pub(crate) targets: u64,
}

merge_fields!(Class { hits, predictions, targets });

impl Class {
    pub(crate) fn precision(self) -> f64 {
        ratio(self.hits as f64, self.predictions as f64)
    }

    pub(crate) fn recall(self) -> f64 {
        ratio(self.hits as f64, self.targets as f64)
    }

    pub(crate) fn f_score(self, beta: f64) -> f64 {
        let weight = beta * beta;
        let total = weight * self.targets as f64 + self.predictions as f64;
        ratio((1.0 + weight) * self.hits as f64, total)
    }
}

/// An entry for each class. It is empty until a position is counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Classes(pub(crate) Vec<Class>);

merge_fields!(Classes { 0 });

impl Classes {
    pub(crate) fn add(&mut self, task: &Task, batch: &Input) -> Result<()> {
        let decisions = task.decide(batch)?;
        if decisions.counted().next().is_none() {
            return Ok(());
        }
        self.count(task, &decisions, 0..decisions.len())
    }

    fn count(&mut self, task: &Task, decisions: &Decisions, positions: Range<usize>) -> Result<()> {
        if let Kind::Multilabel(labels) = task.kind() {
            fit(&mut self.0, labels)?;
            for (position, prediction, target) in decisions.counted_in(positions) {
                let label = &mut self.0[position % labels];
                label.hits += (prediction & target) as u64;
                label.predictions += prediction as u64;
                label.targets += target as u64;
            }
            return Ok(());
        }
        fit(&mut self.0, decisions.classes()?)?;
        for (_, prediction, target) in decisions.counted_in(positions) {
            self.0[target].hits += u64::from(prediction == target);
            self.0[target].targets += 1;
            self.0[prediction].predictions += 1;
        }
        Ok(())
    }

    /// Fails if no position was counted.
    pub(crate) fn pooled(&self) -> Result<Class> {
        require_samples(!self.0.is_empty())?;
        let mut pooled = Class::default();
        self.0.iter().try_for_each(|class| pooled.merge(class))?;
        Ok(pooled)
    }
}

/// [`Classes`] that also know at how many positions each class could have been predicted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    classes: Classes,
    /// Only for the labels of a multilabel task, each of which may be ignored on its own.
    positions: Vec<u64>,
}

merge_fields!(Tally { classes, positions });

impl Tally {
    pub(crate) fn add(&mut self, task: &Task, batch: &Input) -> Result<()> {
        let decisions = task.decide(batch)?;
        if decisions.counted().next().is_none() {
            return Ok(());
        }
        self.count(task, &decisions, 0..decisions.len())
    }

    /// It settles the number of classes even if none of the positions is counted.
    pub(crate) fn count(
        &mut self,
        task: &Task,
        decisions: &Decisions,
        positions: Range<usize>,
    ) -> Result<()> {
        self.classes.count(task, decisions, positions.clone())?;
        if let Kind::Multilabel(labels) = task.kind() {
            fit(&mut self.positions, labels)?;
            decisions.counted_in(positions).for_each(|(at, ..)| self.positions[at % labels] += 1);
        }
        Ok(())
    }

    /// Each class with the number of its positions.
    pub(crate) fn each(&self) -> Result<impl Iterator<Item = (Class, u64)>> {
        let positions =
            self.positions.iter().copied().chain(std::iter::repeat(self.classes.pooled()?.targets));
        Ok(self.classes.0.iter().copied().zip(positions))
    }

    /// For each class, the share of its positions at which it was predicted; NaN if it has none.
    pub(crate) fn selection_rates(&self) -> Result<Vec<f64>> {
        Ok(self
            .each()?
            .map(|(class, all)| quotient(class.predictions as f64, all as f64))
            .collect())
    }
}
