//! The few ways in which metrics reduce their samples. Each merges and is saved, so a metric that is
//! built on one has no code of its own for that.
//!
//! | Way | Totals | Size |
//! |---|---|---|
//! | [`sums`] | the sum, mean or largest of a term for each sample | constant |
//! | [`counts`] | how often something holds | constant |
//! | [`moments`] | means and the spread around them | constant |
//! | [`kept`] | the samples themselves, for medians, ranks and pairs | grows with the samples |
//!
//! A `Vec` of totals has one for each class, bin or group. The names of all fields are a file format.

pub(crate) mod counts;
pub(crate) mod kept;
pub(crate) mod moments;
pub(crate) mod sums;

use std::collections::BTreeMap;

use firebox_core::Result;

use crate::error::require;

/// A summary of samples, which is empty by default.
pub(crate) trait Totals: Default {
    /// Adds the samples of `other`. A failure changes nothing.
    fn merge(&mut self, other: &Self) -> Result<()>;
}

/// Totals that can count a batch in the form `Terms`.
pub(crate) trait Update<Terms>: Totals {
    /// A failure changes nothing, and neither does a batch without samples.
    fn update(&mut self, terms: Terms) -> Result<()>;
}

/// Totals that are `Extend` take any terms, one by one.
impl<T: Totals + Extend<I::Item>, I: IntoIterator> Update<I> for T {
    fn update(&mut self, terms: I) -> Result<()> {
        self.extend(terms);
        Ok(())
    }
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

/// One entry for each label that has occurred. A failure at a later entry would leave earlier ones
/// merged, so the caller must first check that all fit.
impl<T: Totals> Totals for BTreeMap<u64, T> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        other.iter().try_for_each(|(&label, theirs)| self.entry(label).or_default().merge(theirs))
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

/// Requires samples of as many features as before, where 0 stands for no samples.
pub(crate) fn same_width(before: usize, width: usize) -> Result<()> {
    let fits = before == width || before == 0 || width == 0;
    require!(fits, ShapeMismatch, "found {width} features after samples of {before}");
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

pub(crate) fn require_samples(has_samples: bool) -> Result<()> {
    require!(has_samples, Empty, "no sample was counted");
    Ok(())
}

/// A quotient that is NaN where it does not exist. Totals carry that NaN on to [`defined`].
pub(crate) fn quotient(numerator: f64, denominator: f64) -> f64 {
    if denominator == 0.0 { f64::NAN } else { numerator / denominator }
}

/// The value, or for a NaN the error `Undefined` with the reason `why`.
pub(crate) fn defined(value: f64, why: &str) -> Result<f64> {
    require!(!value.is_nan(), Undefined, "{why}");
    Ok(value)
}

/// A quotient in which 0/0 is 0.
pub(crate) fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator == 0.0 { 0.0 } else { numerator / denominator }
}
