//! The sums and counts that metrics keep.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use crate::error::require;

/// A summary of samples, which is empty by default.
pub(crate) trait Totals: Default {
    /// Adds the samples of `other`. A failure changes nothing.
    fn merge(&mut self, other: &Self) -> Result<()>;
}

impl Totals for u64 {
    fn merge(&mut self, other: &Self) -> Result<()> {
        *self += other;
        Ok(())
    }
}

/// One entry for each class or bin; none before the first batch.
impl<T: Totals + Clone> Totals for Vec<T> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        if !other.is_empty() {
            fit(self, other.len())?;
        }
        self.iter_mut().zip(other).try_for_each(|(ours, theirs)| ours.merge(theirs))
    }
}

/// Makes `classes` entries on the first batch, and requires as many on the later ones.
pub(crate) fn fit<T: Default + Clone>(entries: &mut Vec<T>, classes: usize) -> Result<()> {
    if entries.is_empty() {
        entries.resize(classes, T::default());
    }
    let before = entries.len();
    require!(before == classes, ShapeMismatch, "found {classes} classes after samples of {before}");
    Ok(())
}

/// Implements [`Totals`] field by field. Only the first field may be one that can fail to merge.
macro_rules! merge_fields {
    ($type:ty { $($field:tt),+ }) => {
        impl $crate::totals::Totals for $type {
            fn merge(&mut self, other: &Self) -> firebox_core::Result<()> {
                $($crate::totals::Totals::merge(&mut self.$field, &other.$field)?;)+
                Ok(())
            }
        }
    };
}

pub(crate) use merge_fields;

/// A sum that keeps what each addition rounded away (Neumaier's method), so that its error does not
/// grow with the number of terms.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    rounded: f64,
    lost: f64,
}

impl Sum {
    pub(crate) fn add(&mut self, term: f64) {
        let sum = self.rounded + term;
        if sum.is_finite() {
            let is_larger = self.rounded.abs() >= term.abs();
            let (large, small) =
                if is_larger { (self.rounded, term) } else { (term, self.rounded) };
            self.lost += (large - sum) + small;
        }
        self.rounded = sum;
    }

    pub(crate) fn value(self) -> f64 {
        self.rounded + self.lost
    }
}

impl Totals for Sum {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.add(other.rounded);
        self.lost += other.lost;
        Ok(())
    }
}

/// The mean of one score for each sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SampleMean {
    pub(crate) sum: Sum,
    pub(crate) count: u64,
}

merge_fields!(SampleMean { sum, count });

impl SampleMean {
    pub(crate) fn add(&mut self, score: f64) {
        self.sum.add(score);
        self.count += 1;
    }

    pub(crate) fn extend(&mut self, scores: impl IntoIterator<Item = f64>) {
        scores.into_iter().for_each(|score| self.add(score));
    }

    pub(crate) fn value(&self) -> Result<f64> {
        require_samples(self.count > 0)?;
        Ok(self.sum.value() / self.count as f64)
    }
}

/// The share of samples for which something holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Share {
    hits: u64,
    count: u64,
}

merge_fields!(Share { hits, count });

impl Share {
    pub(crate) fn extend(&mut self, outcomes: impl IntoIterator<Item = bool>) {
        for is_hit in outcomes {
            self.hits += u64::from(is_hit);
            self.count += 1;
        }
    }

    pub(crate) fn value(&self) -> Result<f64> {
        require_samples(self.count > 0)?;
        Ok(self.hits as f64 / self.count as f64)
    }
}

pub(crate) fn require_samples(has_samples: bool) -> Result<()> {
    require!(has_samples, Empty, "no sample was counted");
    Ok(())
}

/// A quotient in which 0/0 is 0.
pub(crate) fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator == 0.0 { 0.0 } else { numerator / denominator }
}
