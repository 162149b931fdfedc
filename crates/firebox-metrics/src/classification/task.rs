use std::ops::Range;

use firebox_core::{Backend, Result, Tensor};
use serde::{Deserialize, Serialize};

use crate::check::{self, IGNORED};
use crate::error::require;
use crate::shrink::{self, Flaws};
use crate::{ErrorKind, Input};

const MAX_CLASSES: usize = 1 << 24;

/// What the `(predictions, targets)` of a classification metric mean.
///
/// | Task | Predictions | Targets |
/// |---|---|---|
/// | `default()` | float scores `[N, C, ...]`, which give the number of classes | labels `[N, ...]` |
/// | `multiclass(C)` | the same, or integer labels `[N, ...]` | labels `[N, ...]` |
/// | `binary()` | float scores or integer labels `[N, ...]` | 0 or 1, of the same shape |
/// | `multilabel(L)` | float scores or integer labels `[N, L]` | 0 or 1, `[N, L]` |
///
/// No sigmoid or softmax is ever applied. Among equal scores the lowest class wins.
///
/// ```
/// use firebox_metrics::{Accuracy, Iou, Task};
///
/// let from_logits = Accuracy::new().task(Task::binary().threshold(0.0));
/// let mean_iou = Iou::new().task(Task::multiclass(21).ignore_index(255));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    kind: Kind,
    threshold: f64,
    ignore_index: Option<i64>,
    has_classes_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Binary,
    Multiclass(Option<usize>),
    Multilabel(usize),
}

/// How the values of the classes become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Average {
    /// The value of class 1, in a binary task.
    Binary,
    /// The value of all classes pooled.
    Micro,
    /// The mean over classes, except an ignored one. For a metric of decisions between classes,
    /// those that were never a target or a prediction are left out too.
    Macro,
    /// The mean over classes, weighted by how often each is the target.
    Weighted,
    /// No average: a list with the value of every class.
    PerClass,
}

impl Default for Task {
    fn default() -> Self {
        let kind = Kind::Multiclass(None);
        Self { kind, threshold: 0.5, ignore_index: None, has_classes_last: false }
    }
}

impl Task {
    /// Each sample is negative (0) or positive (1).
    pub fn binary() -> Self {
        Self { kind: Kind::Binary, ..Self::default() }
    }

    /// Each sample has one of `classes` classes: at least 2, and at most 2^24.
    pub fn multiclass(classes: usize) -> Self {
        Self { kind: Kind::Multiclass(Some(classes)), ..Self::default() }
    }

    /// Each sample has any number of `labels` labels.
    pub fn multilabel(labels: usize) -> Self {
        Self { kind: Kind::Multilabel(labels), ..Self::default() }
    }

    /// A binary or multilabel score is positive when strictly above this. The default is 0.5; use 0
    /// for logits.
    #[must_use]
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// Leaves out the positions whose target is `index`, whatever was predicted there. If `index` is
    /// a class, that class is in no [`Average::Macro`], though to predict it is still a miss.
    #[must_use]
    pub fn ignore_index(self, index: i64) -> Self {
        Self { ignore_index: Some(index), ..self }
    }

    /// Class scores are `[N, ..., C]`, like a language model's, and not `[N, C, ...]`.
    #[must_use]
    pub fn classes_last(self) -> Self {
        Self { has_classes_last: true, ..self }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether `class` is the ignored one. The labels of a multilabel task never are.
    pub(crate) fn ignores(&self, class: usize) -> bool {
        !matches!(self.kind, Kind::Multilabel(_)) && self.ignore_index == Some(class as i64)
    }

    pub(crate) fn flaws(&self) -> Flaws {
        if self.ignore_index.is_some() { Flaws::Located } else { Flaws::Counted }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require!(!self.threshold.is_nan(), InvalidParam, "`threshold` is NaN");
        match self.kind {
            Kind::Binary | Kind::Multiclass(None) => Ok(()),
            Kind::Multiclass(Some(classes)) => {
                require!(classes >= 2, InvalidParam, "`classes` must be at least 2, not {classes}");
                check::count("classes", classes, MAX_CLASSES)
            }
            Kind::Multilabel(labels) => check::count("labels", labels, MAX_CLASSES),
        }
    }

    /// Like [`validate`](Self::validate), for a metric that needs one class for each sample.
    pub(crate) fn validate_single_label(&self) -> Result<()> {
        let is_multilabel = matches!(self.kind, Kind::Multilabel(_));
        require!(!is_multilabel, InvalidParam, "it does not exist for a multilabel task");
        self.validate()
    }

    /// The average that was asked for, or else the usual one.
    pub(crate) fn average(&self, asked: Option<Average>) -> Result<Average> {
        let is_binary = self.kind == Kind::Binary;
        let fits = is_binary || asked != Some(Average::Binary);
        require!(fits, InvalidParam, "`Average::Binary` needs `Task::binary()`");
        Ok(asked.unwrap_or(if is_binary { Average::Binary } else { Average::Macro }))
    }

    /// Checks the shapes of a batch. If it has a score for each class, returns their axis.
    pub(crate) fn class_axis<T: Tensor>(&self, batch: &Input<T>) -> Result<Option<usize>> {
        batch.require_pair()?;
        match self.kind {
            Kind::Multiclass(classes) if batch.dtype(0)?.is_float() => {
                let (scores, targets) = (batch.shape(0)?, batch.shape(1)?);
                require!(
                    scores != targets,
                    ShapeMismatch,
                    "scores and targets of one shape, {scores:?}, need `Task::binary()` or \
                     `Task::multilabel(..)`"
                );
                let axis = if self.has_classes_last { targets.len() } else { 1 };
                check::labelled(scores, targets, axis)?;
                let found = scores[axis];
                require!(
                    classes.map_or((2..=MAX_CLASSES).contains(&found), |classes| classes == found),
                    ShapeMismatch,
                    "scores of shape {scores:?} have {found} classes, not {}",
                    classes.map_or(format!("2 to {MAX_CLASSES}"), |classes| classes.to_string())
                );
                Ok(Some(axis))
            }
            Kind::Multilabel(labels) => {
                let shape = check::dimensions(batch, ["N", "L"])?;
                require!(
                    shape[1] == labels,
                    ShapeMismatch,
                    "expected [N, {labels}], found {shape:?}"
                );
                Ok(None)
            }
            _ => check::same_shape(batch).map(|_| None),
        }
    }

    /// Like [`class_axis`](Self::class_axis), for a metric that has no use for predicted labels.
    pub(crate) fn score_axis<T: Tensor>(&self, batch: &Input<T>) -> Result<Option<usize>> {
        let axis = self.class_axis(batch)?;
        require!(
            axis.is_some() || !matches!(self.kind, Kind::Multiclass(_)),
            ShapeMismatch,
            "expected a float score for each class, found {}{:?}",
            batch.dtype(0)?,
            batch.shape(0)?
        );
        Ok(axis)
    }

    /// Replaces class scores by `[top class, flaws, classes, targets]`.
    pub(crate) fn reduce<B: Backend>(
        &self,
        backend: &B,
        batch: Input<B::Tensor>,
    ) -> Result<Input<B::Tensor>> {
        let Some(axis) = self.class_axis(&batch)? else { return Ok(batch) };
        let classes = batch.shape(0)?[axis];
        let top = shrink::top_classes(backend, &batch, axis, self.flaws())?;
        top.with_count(classes).with_part_of(&batch, 1)
    }

    /// In place of [`reduce`](Self::reduce), for a metric that needs every score.
    pub(crate) fn keep_scores<B: Backend>(
        &self,
        _: &B,
        batch: Input<B::Tensor>,
    ) -> Result<Input<B::Tensor>> {
        self.score_axis(&batch)?;
        Ok(batch)
    }

    /// The checked targets at `index` of a batch.
    pub(crate) fn targets(&self, batch: &Input, index: usize, classes: usize) -> Result<Vec<u32>> {
        check::labels("targets", batch.tensor(index)?, classes, self.ignore_index)
    }

    /// The checked predictions and targets of a batch that has been through [`reduce`](Self::reduce).
    pub(crate) fn decide(&self, batch: &Input) -> Result<Decisions> {
        let predictions = batch.tensor(0)?;
        if batch.part_count() > 2 {
            let classes = batch.count(2)?;
            let targets = self.targets(batch, 3, classes)?;
            self.require_no_flaw(batch, &targets)?;
            let is_counted = |at| targets.get(at) != Some(&IGNORED);
            let predictions = check::labels_where("predictions", predictions, classes, is_counted)?;
            return Ok(Decisions { classes: Some(classes), predictions, targets });
        }
        require!(self.class_axis(batch)?.is_none(), ShapeMismatch, "the batch was not reduced");
        let classes = if let Kind::Multiclass(classes) = self.kind { classes } else { Some(2) };
        let end = classes.unwrap_or(MAX_CLASSES);
        let targets = self.targets(batch, 1, end)?;
        let is_counted = |at: usize| targets[at] != IGNORED;
        let predictions = if predictions.dtype().is_float() {
            let scores = check::finite_where("scores", predictions, is_counted)?;
            scores.into_iter().map(|score| u32::from(score > self.threshold)).collect()
        } else {
            check::labels_where("predictions", predictions, end, is_counted)?
        };
        Ok(Decisions { classes, predictions, targets })
    }

    fn require_no_flaw(&self, reduced: &Input, targets: &[u32]) -> Result<()> {
        if self.flaws() == Flaws::Counted {
            let count = reduced.count(1)?;
            require!(count == 0, NonFinite, "{count} of the scores are NaN or infinite");
        } else if let Some(at) =
            check::first_counted(&reduced.tensor(1)?.to_f64s(), targets, f64::is_nan)
        {
            let detail = format_args!("the scores of position {at} hold a NaN or an infinity");
            return Err(ErrorKind::NonFinite.because(detail));
        }
        Ok(())
    }
}

/// A predicted and a true label for each position of a batch, all in range.
pub(crate) struct Decisions {
    classes: Option<usize>,
    predictions: Vec<u32>,
    /// These may be [`IGNORED`].
    targets: Vec<u32>,
}

impl Decisions {
    pub(crate) fn classes(&self) -> Result<usize> {
        let hint = "predicted labels do not tell the number of classes; use `Task::multiclass(..)`";
        self.classes.ok_or_else(|| ErrorKind::InvalidParam.because(hint))
    }

    /// The number of positions, counted or not.
    pub(crate) fn len(&self) -> usize {
        self.targets.len().min(self.predictions.len())
    }

    /// `(position, prediction, target)` wherever the target is not ignored.
    pub(crate) fn counted(&self) -> impl Iterator<Item = Decision> {
        self.counted_in(0..self.len())
    }

    pub(crate) fn counted_in(&self, positions: Range<usize>) -> impl Iterator<Item = Decision> {
        let pairs =
            self.predictions[positions.clone()].iter().zip(&self.targets[positions.clone()]);
        positions.zip(pairs).filter(|&(_, (_, &target))| target != IGNORED).map(
            |(position, (&prediction, &target))| (position, prediction as usize, target as usize),
        )
    }

    /// Whether all of these positions are right, unless none of them is counted.
    pub(crate) fn are_right(&self, positions: Range<usize>) -> Option<bool> {
        self.counted_in(positions).map(|(_, prediction, target)| prediction == target).min()
    }
}

type Decision = (usize, usize, usize);
