mod html;
mod json;
mod plot;
mod text;

use std::collections::BTreeMap;

use firebox_core::DType;
use serde::Serialize;

use crate::{Difference, Statistics};

/// What a [`Comparator`](crate::Comparator) found.
///
/// `Display` gives the text that `firebox compare` prints: the first divergence, then a table.
/// `Serialize` gives the object of `--json`, and [`to_html`](Self::to_html) the page of `--html`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    /// Of the baseline and the target.
    pub(crate) titles: [String; 2],
    pub(crate) are_empty: [bool; 2],
    pub(crate) tensors: Vec<Comparison>,
    pub(crate) unpaired_baseline: Vec<Unpaired>,
    /// What is in the two folders besides files of tensors.
    pub(crate) not_read: Vec<String>,
    pub(crate) unused_rules: Vec<String>,
    pub(crate) knows_order: bool,
    pub(crate) strict: bool,
    pub(crate) forgives_damage: bool,
}

impl Report {
    /// Whether the runs agree.
    pub fn verdict(&self) -> Verdict {
        let skipped = self.tensors.iter().filter(|tensor| tensor.status == Status::Skip);
        let mut gaps = skipped
            .map(|tensor| tensor.reason == Some(Reason::LoadFailed))
            .chain(self.only_in_baseline().map(|unpaired| unpaired.error.is_some()));
        match (self.count(Status::Pass), self.count(Status::Fail)) {
            (0, 0) => Verdict::NothingCompared,
            (_, 1..) => Verdict::Mismatch,
            _ if gaps.any(|is_damage| self.strict || is_damage && !self.forgives_damage) => {
                Verdict::Mismatch
            }
            _ => Verdict::Match,
        }
    }

    /// The first tensor that failed, in the order of execution.
    pub fn first_divergence(&self) -> Option<&Comparison> {
        self.tensors.iter().find(|tensor| tensor.status == Status::Fail)
    }

    /// Every selected tensor of the target, in the order of execution.
    ///
    /// Where neither side records that, the order is the files' own, or else that of the names.
    pub fn tensors(&self) -> &[Comparison] {
        &self.tensors
    }

    /// How many tensors have this status.
    pub fn count(&self, status: Status) -> usize {
        self.tensors.iter().filter(|tensor| tensor.status == status).count()
    }

    /// The baseline's values within the steps and the filter that no target was paired with.
    pub fn only_in_baseline(&self) -> impl Iterator<Item = &Unpaired> {
        self.unpaired_baseline.iter().filter(|unpaired| unpaired.is_selected)
    }

    /// Fails a test unless the verdict is [`Verdict::Match`].
    ///
    /// # Panics
    ///
    /// Panics with the report otherwise.
    #[track_caller]
    pub fn assert_match(&self) {
        assert!(self.verdict() == Verdict::Match, "{self}");
    }
}

/// The answer of a whole comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Everything that was compared passed.
    Match,
    /// A tensor failed, a file was damaged, or a strict comparison left something out.
    Mismatch,
    /// No pair was measured.
    NothingCompared,
}

/// The answer for one tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It is as close to its baseline as the rules ask.
    Pass,
    /// It is not.
    Fail,
    /// It could not be compared.
    Skip,
}

/// Why a tensor was skipped, or failed by more than being beyond its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Failed: the shapes differ.
    ShapeMismatch,
    /// Failed: there is a NaN, or an infinity that the other side lacks.
    NonFinite,
    /// Failed: the values had to be equal.
    NotEqual,
    /// Failed: a rearrangement or a merge of shards does not fit the tensor.
    RuleFailed,
    /// Skipped: only the target has it.
    NoBaseline,
    /// Skipped: several values of the baseline fit.
    AmbiguousBaseline,
    /// Skipped: a side holds another kind of value.
    #[serde(rename = "not_a_tensor")]
    NotATensor,
    /// Skipped: a side is damaged, past a limit, or of a kind that is not supported.
    LoadFailed,
}

/// A simple change, to the baseline or the rules, that would make a failed tensor pass.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hint {
    /// Its axes in the order of this einops pattern.
    Transposed(String),
    /// Its values times this.
    Factor(f64),
    /// This [`floor`](crate::Rules::floor), for a gradient that is rounding noise on both sides.
    RoundingNoise(f64),
}

/// One tensor of the target, and how it compares.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Its name.
    pub name: String,
    /// Its step, if it has one.
    pub step: Option<u64>,
    /// Its rank, if it has one and was not merged from shards.
    pub rank: Option<u64>,
    /// Its place among the dumps of its rank, from 1.
    pub dump_index: Option<u64>,
    /// How many values with the same name, step, rank and tags came before it.
    pub duplicate_index: usize,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// Whether it passed.
    pub status: Status,
    /// Why it did not, unless it is merely beyond the threshold.
    pub reason: Option<Reason>,
    /// The cause of [`Reason::LoadFailed`] or [`Reason::RuleFailed`].
    pub error: Option<String>,
    /// The largest `rel_diff` that passes.
    pub threshold: Option<f64>,
    /// The measurements. By the default rules, masks that both sides share are left out of them.
    pub difference: Option<Difference>,
    /// The measurements after rounding to the [`smaller_dtype`](crate::smaller_dtype), where there
    /// is one and there are statistics.
    pub as_smaller_dtype: Option<Difference>,
    /// What would explain a failure.
    pub hint: Option<Hint>,
    /// The value that it was paired with.
    pub baseline: Option<Operand>,
    /// The value itself.
    pub target: Operand,
    /// The root mean square of the baseline and of the target.
    pub(crate) magnitudes: Option<[f64; 2]>,
}

/// One side of a [`Comparison`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operand {
    /// Its name before any renaming.
    pub name: String,
    /// The name of its file.
    pub file: Option<String>,
    /// Its type, if it is a tensor.
    pub dtype: Option<DType>,
    /// Its shape after merging and rearranging, if it is a tensor.
    pub shape: Option<Vec<usize>>,
    /// What it is, if not a tensor.
    pub python_type: Option<String>,
    /// Given for the first divergence, or for [all](crate::Comparator::all_statistics).
    pub statistics: Option<Statistics>,
}

/// A value of the baseline without a partner.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unpaired {
    /// Its name before any renaming.
    pub name: String,
    /// Its step, if it has one.
    pub step: Option<u64>,
    /// Its rank, if it has one.
    pub rank: Option<u64>,
    /// The name of its file.
    pub file: Option<String>,
    /// Why it cannot be read, if so.
    pub error: Option<String>,
    pub(crate) dump_index: Option<u64>,
    pub(crate) is_selected: bool,
}
