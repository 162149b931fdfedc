//! Errors relative to those of always predicting the mean target, which is known only at the end.

use firebox_core::Result;

use crate::builtin::metric;
use crate::readers::Pairs;
use crate::totals::kept::{Kept, median};
use crate::totals::sums::mean;
use crate::totals::{defined, quotient};

metric! {
    /// The geometric mean of `|error / (target - mean target)|` for `(predictions, targets)`, both
    /// `[N]`. A target that equals the mean makes it undefined.
    ///
    /// Every sample is kept, in 16 bytes.
    GeometricMeanRelativeAbsoluteError, "geometric_mean_relative_absolute_error",
    input: Pairs,
    terms: |pairs| pairs,
    totals: Kept<(f64, f64)>,
    value: |pairs| defined(mean(relative_errors(pairs)?.map(f64::ln))?.exp(), ON_THE_MEAN),
}

metric! {
    /// The median of `|error / (target - mean target)|` for `(predictions, targets)`, both `[N]`. A
    /// target that equals the mean makes it undefined.
    ///
    /// Every sample is kept, in 16 bytes.
    MedianRelativeAbsoluteError, "median_relative_absolute_error",
    input: Pairs,
    terms: |pairs| pairs,
    totals: Kept<(f64, f64)>,
    value: |pairs| defined(median(relative_errors(pairs)?.collect()), ON_THE_MEAN),
}

const ON_THE_MEAN: &str = "a target equals the mean of all targets";

fn relative_errors(pairs: &Kept<(f64, f64)>) -> Result<impl Iterator<Item = f64>> {
    let pairs = pairs.samples()?.iter();
    // Without the second pass, the mean of three times 0.1 would not be 0.1.
    let rough = mean(pairs.clone().map(|pair| pair.1))?;
    let centre = rough + mean(pairs.clone().map(|pair| pair.1 - rough))?;
    Ok(pairs.map(move |(prediction, target)| quotient(target - prediction, target - centre).abs()))
}
