//! Errors relative to the target.

use crate::builtin::metric;
use crate::readers::Pairs;
use crate::totals::kept::{Kept, median};
use crate::totals::sums::SampleMean;
use crate::totals::{defined, quotient};

metric! {
    /// The mean of `|error / target|` for `(predictions, targets)`, both `[N]`: a fraction, not a
    /// percentage. A target of 0 makes it undefined.
    ///
    /// ```
    /// use firebox_core::{Host, Value};
    /// use firebox_metrics::{Mape, Meter};
    ///
    /// let mut mape = Meter::new(Host::new(), Mape::new())?;
    /// mape.update((vec![3.0, 4.0], vec![2.0, 4.0]))?;
    /// assert_eq!(mape.compute()?, Value::Scalar(0.25));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    Mape, "mape",
    input: Pairs,
    terms: |pairs| pairs.map(relative_error).map(f64::abs),
    totals: SampleMean,
    value: |errors| defined(errors.mean()?, ZERO_TARGET),
}

metric! {
    /// The median of `100 * |error / target|` for `(predictions, targets)`, both `[N]`. A target of 0
    /// makes it undefined.
    ///
    /// Every sample is kept, in 8 bytes.
    MedianAbsolutePercentageError, "median_absolute_percentage_error",
    input: Pairs,
    terms: |pairs| pairs.map(relative_error).map(f64::abs),
    totals: Kept<f64>,
    value: |errors| defined(100.0 * median(errors.samples()?.to_vec()), ZERO_TARGET),
}

metric! {
    /// The mean of `(target - prediction) / target`, both `[N]`. A target of 0 makes it undefined.
    MeanNormalizedBias, "mean_normalized_bias",
    input: Pairs,
    terms: |pairs| pairs.map(relative_error),
    totals: SampleMean,
    value: |errors| defined(errors.mean()?, ZERO_TARGET),
}

const ZERO_TARGET: &str = "a target is 0";

fn relative_error((prediction, target): (f64, f64)) -> f64 {
    quotient(target - prediction, target)
}
