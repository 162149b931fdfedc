//! Totals that are the samples themselves. A value must not depend on their order.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::{Totals, Update, require_samples, same_width};
use crate::rows::Rows;

/// One term for each sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kept<T>(Vec<T>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Kept<T> {
    /// Fails if there is none.
    pub(crate) fn samples(&self) -> Result<&[T]> {
        require_samples(!self.0.is_empty())?;
        Ok(&self.0)
    }
}

impl<T> Extend<T> for Kept<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, samples: I) {
        self.0.extend(samples);
    }
}

impl<T: Clone> Totals for Kept<T> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.0.extend_from_slice(&other.0);
        Ok(())
    }
}

/// The middle term, or the mean of the middle two. It is NaN if any term is.
pub(crate) fn median(mut terms: Vec<f64>) -> f64 {
    let count = terms.len();
    if count == 0 || terms.iter().any(|term| term.is_nan()) {
        return f64::NAN;
    }
    let (below, &mut middle, _) = terms.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 {
        return middle;
    }
    middle.midpoint(below.iter().copied().fold(f64::NEG_INFINITY, f64::max))
}

impl Totals for Rows {
    fn merge(&mut self, other: &Self) -> Result<()> {
        same_width(self.width(), other.width())?;
        other.iter().for_each(|row| self.push(row));
        Ok(())
    }
}

/// The features of each sample on two sides, which may differ in width.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct KeptRows([Rows; 2]);

impl KeptRows {
    /// The number of samples, and both sides. Fails if there is none.
    pub(crate) fn samples(&self) -> Result<(usize, &[Rows; 2])> {
        let count = self.0[0].len().min(self.0[1].len());
        require_samples(count > 0)?;
        Ok((count, &self.0))
    }
}

impl Update<&[Rows; 2]> for KeptRows {
    fn update(&mut self, [left, right]: &[Rows; 2]) -> Result<()> {
        // The left side must not grow if the right is refused.
        same_width(self.0[1].width(), right.width())?;
        self.0[0].merge(left)?;
        self.0[1].merge(right)
    }
}

impl Totals for KeptRows {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.update(&other.0)
    }
}
