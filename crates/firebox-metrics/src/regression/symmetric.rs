//! Errors relative to both the prediction and the target. An exact prediction of 0 adds 0.

use crate::builtin::metric;
use crate::readers::Pairs;
use crate::totals::sums::SampleMean;
use crate::totals::{defined, quotient};

metric! {
    /// The sum of `|error| / (|prediction| + |target|)`, both `[N]`, in which 0/0 is 0.
    CanberraDistance, "canberra_distance",
    input: Pairs,
    terms: |pairs| pairs.map(canberra),
    totals: SampleMean,
    value: |terms| terms.total(),
}

metric! {
    /// The mean of `2 |error| / (|prediction| + |target|)`, both `[N]`, in which 0/0 is 0. It is also
    /// called the symmetric MAPE.
    FractionalAbsoluteError, "fractional_absolute_error",
    input: Pairs,
    terms: |pairs| pairs.map(canberra),
    totals: SampleMean,
    value: |terms| Ok(2.0 * terms.mean()?),
}

metric! {
    /// The mean of `2 (target - prediction) / (prediction + target)`, both `[N]`. 0/0 is 0, and any
    /// other division by 0 makes it undefined.
    FractionalBias, "fractional_bias",
    input: Pairs,
    terms: |pairs| pairs.map(|(p, t)| scaled(t - p, p + t)),
    totals: SampleMean,
    value: |terms| defined(2.0 * terms.mean()?, "a prediction is the negative of its target"),
}

metric! {
    /// The sum of `|error| / max(prediction, target)`, both `[N]`. 0/0 is 0, and any other division
    /// by 0 makes it undefined.
    WaveHedgesDistance, "wave_hedges_distance",
    input: Pairs,
    terms: |pairs| pairs.map(|(p, t)| scaled((t - p).abs(), p.max(t))),
    totals: SampleMean,
    value: |terms| defined(terms.total()?, "the larger of a prediction and its target is 0"),
}

fn canberra((prediction, target): (f64, f64)) -> f64 {
    scaled((target - prediction).abs(), prediction.abs() + target.abs())
}

fn scaled(error: f64, scale: f64) -> f64 {
    if error == 0.0 { 0.0 } else { quotient(error, scale) }
}
