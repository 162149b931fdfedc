use firebox_core::{HostTensor, Result};

use crate::blocks::Blocks;
use crate::view::View;

/// Percentiles need all values in memory, so a tensor of this many elements goes without.
pub(crate) const DETAILED_ELEMENTS: usize = 10_000_000;

/// A summary of one tensor's values. All but the counts are of the finite ones, NaN if there are none.
///
/// ```
/// use firebox_dump::Statistics;
///
/// let statistics = Statistics::of(&vec![1.0f32, 3.0, f32::NAN].into())?;
/// assert_eq!((statistics.mean, statistics.max, statistics.nan_count), (2.0, 3.0, 1));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// How many values are NaN.
    pub nan_count: usize,
    /// How many values are infinite.
    pub inf_count: usize,
    /// The mean.
    pub mean: f64,
    /// The standard deviation, with `n - 1` as the divisor.
    pub std: f64,
    /// The smallest value.
    pub min: f64,
    /// The largest value.
    pub max: f64,
    /// The 1st, 5th, 95th and 99th percentile, interpolated linearly, below ten million elements.
    pub percentiles: Option<[f64; 4]>,
}

impl Statistics {
    /// The percentiles in [`percentiles`](Self::percentiles).
    pub(crate) const PERCENTS: [u8; 4] = [1, 5, 95, 99];

    /// Summarises a tensor of any type.
    pub fn of(tensor: &HostTensor) -> Result<Self> {
        Self::measure(&tensor.clone().into())
    }

    pub(crate) fn measure(view: &View) -> Result<Self> {
        let keeps_values = view.len() < DETAILED_ELEMENTS;
        let mut finite = Vec::with_capacity(if keeps_values { view.len() } else { 0 });
        let (mut nan_count, mut inf_count, mut min, mut max) = (0, 0, f64::NAN, f64::NAN);
        let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
        let mut blocks = Blocks::new(view)?;
        while let Some(block) = blocks.next_block()? {
            let start = finite.len();
            finite.extend(block.values.iter().filter(|value| value.is_finite()));
            let new = &finite[start..];
            let nans = block.values.iter().filter(|value| value.is_nan()).count();
            nan_count += nans;
            inf_count += block.values.len() - new.len() - nans;
            if new.is_empty() {
                continue;
            }
            min = new.iter().copied().fold(min, f64::min);
            max = new.iter().copied().fold(max, f64::max);
            // Chan's merge of two groups' means and squared deviations.
            let added = new.len() as f64;
            let new_mean = new.iter().sum::<f64>() / added;
            let (shift, share) = (new_mean - mean, added / (count + added));
            squares += new.iter().map(|value| (value - new_mean).powi(2)).sum::<f64>();
            squares += shift * shift * count * share;
            mean += shift * share;
            count += added;
            if !keeps_values {
                finite.clear();
            }
        }
        Ok(Self {
            nan_count,
            inf_count,
            mean: if count > 0.0 { mean } else { f64::NAN },
            std: if count > 1.0 { (squares / (count - 1.0)).sqrt() } else { f64::NAN },
            min,
            max,
            percentiles: (!finite.is_empty())
                .then(|| Self::PERCENTS.map(|percent| percentile(&mut finite, percent))),
        })
    }
}

fn percentile(values: &mut [f64], percent: u8) -> f64 {
    let position = (values.len() - 1) as f64 * f64::from(percent) / 100.0;
    let (_, &mut below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = above.iter().copied().reduce(f64::min).unwrap_or(below);
    below + (above - below) * position.fract()
}
