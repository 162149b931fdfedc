use firebox_core::Result;
use serde::{Deserialize, Serialize};

use crate::builtin::{Settings, metric};
use crate::check;
use crate::error::require;
use crate::linalg::{each_pair, squared_distance};
use crate::readers::RowPairs;
use crate::totals::kept::KeptRows;
use crate::totals::sums::Sum;

metric! {
    /// The maximum mean discrepancy between two sets of features, both `[N, D]`: the root of its
    /// unbiased estimate, or 0 if that is negative. It is undefined for a single sample.
    ///
    /// It compares all pairs of the whole data, one at a time. So every feature is kept, in 8 bytes,
    /// and a value takes time in proportion to `N² D`.
    Mmd, "mmd",
    settings: Kernel,
    input: RowPairs,
    terms: |sides| &sides,
    totals: KeptRows,
    value: |sides, kernel| discrepancy(sides, kernel.variance),
}

impl Mmd {
    /// With the kernel `exp(-distance² / (2 variance))`.
    pub fn new(variance: f64) -> Self {
        Self::with(Kernel { variance })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kernel {
    variance: f64,
}

impl Settings for Kernel {
    fn validate(&self) -> Result<()> {
        check::positive("variance", self.variance)
    }
}

fn discrepancy(sides: &KeptRows, variance: f64) -> Result<f64> {
    let (count, [x, y]) = sides.samples()?;
    require!(count > 1, Undefined, "one sample makes no pair");
    let kernel = |a, b| (-squared_distance(a, b) / (2.0 * variance)).exp();
    let mut within = Sum::default();
    let mut across = Sum::from_iter(x.iter().zip(y.iter()).map(|(x, y)| kernel(x, y)));
    each_pair(count, |i, j| {
        within.add(kernel(x.row(i), x.row(j)) + kernel(y.row(i), y.row(j)));
        across.add(kernel(x.row(i), y.row(j)) + kernel(x.row(j), y.row(i)));
    });
    let n = count as f64;
    let square = 2.0 * (within.value() / (n * (n - 1.0)) - across.value() / (n * n));
    Ok(square.max(0.0).sqrt())
}
