use firebox_core::{Backend, Result, Value};
use serde::{Deserialize, Serialize};

use super::macros::with_task;
use super::task::{Kind, Task};
use crate::builtin::builtin;
use crate::error::require;
use crate::totals::counts::Share;
use crate::{ErrorKind, Input, check, shrink};

/// The share of positions whose class is right; see [`Task`] for the inputs.
///
/// It also takes predicted labels without being told the number of classes. In a multilabel task a
/// sample is right when all its labels are.
#[derive(Clone, Debug, Default)]
pub struct Accuracy {
    settings: Settings,
    totals: Share,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
    is_per_label: bool,
}

with_task!(Accuracy);

impl Accuracy {
    /// The accuracy of class scores.
    pub fn new() -> Self {
        Self::default()
    }

    /// In a multilabel task, counts each label of each sample on its own.
    #[must_use]
    pub fn per_label(mut self) -> Self {
        self.settings.is_per_label = true;
        self
    }
}

builtin!(Accuracy, "accuracy", {
    fn validate(&self) -> Result<()> {
        self.settings.task.validate()
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        self.settings.task.reduce(backend, batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let decisions = self.settings.task.decide(batch)?;
        match self.settings.task.kind() {
            Kind::Multilabel(labels @ 1..) if !self.settings.is_per_label => {
                let rows =
                    (0..decisions.len() / labels).map(|row| row * labels..(row + 1) * labels);
                self.totals.extend(rows.filter_map(|row| decisions.are_right(row)));
            }
            _ => {
                let counted = decisions.counted();
                self.totals.extend(counted.map(|(_, prediction, target)| prediction == target));
            }
        }
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.value()?.into())
    }
});

/// The share of positions whose target is among the `k` highest class scores.
///
/// The lowest class wins a tie, so a `k` of 1 gives [`Accuracy`].
#[derive(Clone, Debug)]
pub struct TopKAccuracy {
    settings: TopK,
    totals: Share,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TopK {
    task: Task,
    k: usize,
}

with_task!(TopKAccuracy);

impl TopKAccuracy {
    /// `k` is at least 1, and at most the number of classes.
    pub fn new(k: usize) -> Self {
        Self { settings: TopK { task: Task::default(), k }, totals: Share::default() }
    }
}

fn needs_classes() -> firebox_core::Error {
    ErrorKind::InvalidParam.because("it exists only for a multiclass task")
}

builtin!(TopKAccuracy, "top_k_accuracy", {
    fn validate(&self) -> Result<()> {
        let TopK { task, k } = self.settings;
        task.validate()?;
        let Kind::Multiclass(classes) = task.kind() else { return Err(needs_classes()) };
        check::count("k", k, classes.unwrap_or(usize::MAX))
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        let TopK { task, k } = self.settings;
        let axis = task.score_axis(&batch)?.ok_or_else(needs_classes)?;
        let classes = batch.shape(0)?[axis];
        require!(k <= classes, InvalidParam, "`k` is {k}, but the scores have {classes} classes");
        let ranks = shrink::target_ranks(backend, &batch, axis, task.flaws())?;
        ranks.with_count(classes).with_part_of(&batch, 1)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let ranks = self.settings.task.decide(batch)?;
        self.totals.extend(ranks.counted().map(|(_, rank, _)| rank < self.settings.k));
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.value()?.into())
    }
});
