use firebox_core::Result;

use crate::builtin::metric;
use crate::error::require;
use crate::readers::Values;
use crate::totals::sums::SampleMean;

metric! {
    /// The geometric mean of `values`, which must be finite and not negative. One 0 makes it 0.
    GeometricMean, "geometric_mean",
    input: Values,
    terms: |values| values.into_iter().map(logarithm).collect::<Result<Vec<_>>>()?,
    totals: SampleMean,
    value: |logarithms| logarithms.mean().map(f64::exp),
}

fn logarithm(value: f64) -> Result<f64> {
    require!(value >= 0.0, ValueOutOfRange, "the value {value} is negative");
    Ok(value.ln())
}
