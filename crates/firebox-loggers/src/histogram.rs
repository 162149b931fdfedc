use firebox_core::internal::json_float;
use firebox_core::{Result, ensure};
use serde::{Deserialize, Serialize};

/// How values are spread, in bins of equal width from the lowest to the highest.
///
/// ```
/// use firebox_loggers::Histogram;
///
/// let histogram = Histogram::with_bins(&[1.0, 2.0, 2.0, 4.0, f64::NAN], 3)?;
/// assert_eq!(histogram.edges(), [1.0, 2.0, 3.0, 4.0]);
/// assert_eq!(histogram.counts(), [1, 2, 1]);
/// assert_eq!(histogram.non_finite(), 1);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    min: f64,
    max: f64,
    #[serde(with = "json_float")]
    sum: f64,
    #[serde(with = "json_float")]
    sum_squares: f64,
    counts: Vec<u64>,
    non_finite: u64,
}

impl Histogram {
    const DEFAULT_BINS: usize = 64;
    const MAX_BINS: usize = 1 << 16;

    /// Counts `values` into 64 bins, or into one if they are all equal. NaN and the infinities are
    /// counted apart.
    pub fn new(values: &[f64]) -> Self {
        Self::count(values, Self::DEFAULT_BINS)
    }

    /// The same with another number of bins. Fails unless that is from 1 to 65,536.
    pub fn with_bins(values: &[f64], bins: usize) -> Result<Self> {
        let most = Self::MAX_BINS;
        ensure!((1..=most).contains(&bins), "a histogram has 1 to {most} bins, not {bins}");
        Ok(Self::count(values, bins))
    }

    fn count(values: &[f64], bins: usize) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let min = finite().reduce(f64::min).unwrap_or_default();
        let max = finite().reduce(f64::max).unwrap_or_default();
        let mut histogram = Self {
            min,
            max,
            sum: finite().sum(),
            sum_squares: finite().map(|value| value * value).sum(),
            counts: vec![0; if min < max { bins } else { 1 }],
            non_finite: (values.len() - finite().count()) as u64,
        };
        let edges = histogram.edges();
        let inner_edges = &edges[1..edges.len() - 1];
        for value in finite() {
            histogram.counts[inner_edges.partition_point(|&edge| edge <= value)] += 1;
        }
        histogram
    }

    /// The edges of the bins, one more than there are bins. A bin holds its left edge, and the
    /// last one its right edge too.
    pub fn edges(&self) -> Vec<f64> {
        let bins = self.counts.len();
        // Halved, because `max - min` can overflow.
        let half_width = (self.max / 2.0 - self.min / 2.0) / bins as f64;
        let left = |bin| (2.0 * (self.min / 2.0 + half_width * bin as f64)).min(self.max);
        (0..bins).map(left).chain([self.max]).collect()
    }

    /// How many values each bin holds.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// The lowest finite value, or 0 if there is none.
    pub fn min(&self) -> f64 {
        self.min
    }

    /// The highest finite value, or 0 if there is none.
    pub fn max(&self) -> f64 {
        self.max
    }

    /// The sum of the finite values.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The sum of the squares of the finite values.
    pub fn sum_squares(&self) -> f64 {
        self.sum_squares
    }

    /// How many values were NaN or infinite, and so are in no bin.
    pub fn non_finite(&self) -> u64 {
        self.non_finite
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_values_give_finite_edges() {
        let cases: [(&[f64], &[u64]); 4] = [
            (&[], &[0]),
            (&[f64::NAN, f64::INFINITY], &[0]),
            (&[3.0, 3.0], &[2]),
            (&[f64::MIN, 1e300, f64::MAX], &[1, 2]),
        ];
        for (values, counts) in cases {
            let histogram = Histogram::with_bins(values, 2).unwrap();
            assert_eq!(histogram.counts(), counts, "{values:?}");
            assert!(histogram.edges().iter().all(|edge| edge.is_finite()), "{values:?}");
        }
        assert!(Histogram::with_bins(&[1.0], 0).is_err());
        assert!(Histogram::with_bins(&[1.0], usize::MAX).is_err());
    }
}
