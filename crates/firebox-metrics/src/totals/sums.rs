//! Totals of one number for each sample.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::{Totals, merge_fields, require_samples};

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

impl FromIterator<f64> for Sum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

impl Totals for Sum {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.add(other.rounded);
        self.lost += other.lost;
        Ok(())
    }
}

/// The sum and the number of terms.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SampleMean {
    pub(crate) sum: Sum,
    pub(crate) count: u64,
}

merge_fields!(SampleMean { sum, count });

impl SampleMean {
    pub(crate) fn add(&mut self, term: f64) {
        self.sum.add(term);
        self.count += 1;
    }

    pub(crate) fn total(&self) -> Result<f64> {
        require_samples(self.count > 0)?;
        Ok(self.sum.value())
    }

    pub(crate) fn mean(&self) -> Result<f64> {
        Ok(self.total()? / self.count as f64)
    }
}

impl Extend<f64> for SampleMean {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, terms: I) {
        terms.into_iter().for_each(|term| self.add(term));
    }
}

/// The mean of terms that are at hand.
pub(crate) fn mean(terms: impl IntoIterator<Item = f64>) -> Result<f64> {
    let mut totals = SampleMean::default();
    totals.extend(terms);
    totals.mean()
}

/// The largest term.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Largest(Option<f64>);

impl Largest {
    pub(crate) fn value(&self) -> Result<f64> {
        require_samples(self.0.is_some())?;
        Ok(self.0.unwrap_or_default())
    }
}

impl Extend<f64> for Largest {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, terms: I) {
        self.0 = terms.into_iter().chain(self.0).reduce(f64::max);
    }
}

impl Totals for Largest {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.extend(other.0);
        Ok(())
    }
}
