//! Errors in the unit of the targets.

use crate::builtin::metric;
use crate::readers::Pairs;
use crate::totals::kept::{Kept, median};
use crate::totals::sums::{Largest, SampleMean};

metric! {
    /// The mean of `target - prediction`, both `[N]`: the bias, positive where predictions are low.
    MeanError, "mean_error",
    input: Pairs,
    terms: |pairs| pairs.map(|(prediction, target)| target - prediction),
    totals: SampleMean,
    value: |errors| errors.mean(),
}

metric! {
    /// The sum of the absolute errors of `(predictions, targets)`, both `[N]`.
    ManhattanDistance, "manhattan_distance",
    input: Pairs,
    terms: |pairs| pairs.map(absolute_error),
    totals: SampleMean,
    value: |errors| errors.total(),
}

metric! {
    /// The largest absolute error of `(predictions, targets)`, both `[N]`.
    MaxAbsoluteError, "max_absolute_error",
    input: Pairs,
    terms: |pairs| pairs.map(absolute_error),
    totals: Largest,
    value: |largest| largest.value(),
}

metric! {
    /// The median absolute error of `(predictions, targets)`, both `[N]`.
    ///
    /// Every sample is kept, in 8 bytes.
    MedianAbsoluteError, "median_absolute_error",
    input: Pairs,
    terms: |pairs| pairs.map(absolute_error),
    totals: Kept<f64>,
    value: |errors| Ok(median(errors.samples()?.to_vec())),
}

metric! {
    /// The geometric mean of the absolute errors of `(predictions, targets)`, both `[N]`. One exact
    /// prediction makes it 0.
    GeometricMeanAbsoluteError, "geometric_mean_absolute_error",
    input: Pairs,
    terms: |pairs| pairs.map(absolute_error).map(f64::ln),
    totals: SampleMean,
    value: |logarithms| logarithms.mean().map(f64::exp),
}

fn absolute_error((prediction, target): (f64, f64)) -> f64 {
    (target - prediction).abs()
}
