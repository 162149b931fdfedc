use firebox_core::{Result, Tensor};
use serde::{Deserialize, Serialize};

use crate::builtin::{Settings, metric};
use crate::error::require;
use crate::linalg::{dot, each_pair, squared_distance};
use crate::readers::{Reader, rows};
use crate::rows::Rows;
use crate::totals::kept::KeptRows;
use crate::totals::sums::Sum;
use crate::{Input, check};

metric! {
    /// The Hilbert-Schmidt independence criterion of features `[N, D]` and `[N, E]`, with Gaussian
    /// kernels: its unbiased estimate, or 0 if that is negative. It is undefined below four samples.
    ///
    /// It compares all pairs of the whole data, one at a time. So every feature is kept, in 8 bytes,
    /// and a value takes time in proportion to `N² (D + E)`.
    #[derive(Default)]
    Hsic, "hsic",
    settings: Widths,
    input: Features,
    terms: |sides| &sides,
    totals: KeptRows,
    value: |sides, widths| criterion(sides, widths),
}

impl Hsic {
    /// Each kernel's variance is the median of all `N²` squared distances on its side. That takes
    /// four more passes over the pairs, and makes the value undefined if it is 0.
    pub fn new() -> Self {
        Self::with(Widths::default())
    }

    /// Fixes the deviation of the kernel of the first input.
    #[must_use]
    pub fn sigma_x(mut self, sigma: f64) -> Self {
        self.settings.sigma_x = Some(sigma);
        self
    }

    /// Fixes the deviation of the kernel of the second input.
    #[must_use]
    pub fn sigma_y(mut self, sigma: f64) -> Self {
        self.settings.sigma_y = Some(sigma);
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Widths {
    sigma_x: Option<f64>,
    sigma_y: Option<f64>,
}

impl Settings for Widths {
    fn validate(&self) -> Result<()> {
        self.sigma_x.map_or(Ok(()), |sigma| check::positive("sigma_x", sigma))?;
        self.sigma_y.map_or(Ok(()), |sigma| check::positive("sigma_y", sigma))
    }
}

/// `[N, D]` and `[N, E]`
struct Features;

impl Reader for Features {
    type Read = [Rows; 2];

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        batch.require_pair()?;
        let (x, y) = (batch.shape(0)?, batch.shape(1)?);
        let fits = matches!((x, y), ([n, (1..)], [m, (1..)]) if n == m);
        require!(fits, ShapeMismatch, "expected [N, D] and [N, E], found {x:?} and {y:?}");
        Ok(())
    }

    fn read(batch: &Input) -> Result<[Rows; 2]> {
        Ok([rows("predictions", batch, 0)?, rows("targets", batch, 1)?])
    }
}

/// The estimate needs only the sum of the two kernels' products, and each one's sums by row.
fn criterion(sides: &KeptRows, widths: &Widths) -> Result<f64> {
    let (count, [x, y]) = sides.samples()?;
    require!(count >= 4, Undefined, "it takes four samples, not {count}");
    let (of_x, of_y) = (kernel(x, widths.sigma_x)?, kernel(y, widths.sigma_y)?);
    let (mut products, mut x_sums, mut y_sums) =
        (Sum::default(), vec![0.0; count], vec![0.0; count]);
    each_pair(count, |i, j| {
        let (k, l) = (of_x(i, j), of_y(i, j));
        products.add(2.0 * k * l);
        for row in [i, j] {
            x_sums[row] += k;
            y_sums[row] += l;
        }
    });
    let (n, total) = (count as f64, |sums: &[f64]| Sum::from_iter(sums.iter().copied()).value());
    let estimate = products.value() + total(&x_sums) * total(&y_sums) / ((n - 1.0) * (n - 2.0))
        - 2.0 * dot(&x_sums, &y_sums) / (n - 2.0);
    Ok((estimate / (n * (n - 3.0))).max(0.0))
}

fn kernel(points: &Rows, sigma: Option<f64>) -> Result<impl Fn(usize, usize) -> f64> {
    let variance = sigma.map_or_else(|| median_squared_distance(points), |sigma| sigma * sigma);
    require!(
        variance.is_normal(),
        Undefined,
        "the median squared distance is {variance}; fix a sigma"
    );
    Ok(move |i, j| (-squared_distance(points.row(i), points.row(j)) / (2.0 * variance)).exp())
}

/// The median over all ordered pairs, those of a point with itself included, without holding them.
///
/// Floats that are not negative sort like their bits. So each pass counts the distances by their next
/// 16 bits, among those that begin like a middle one, and learns these bits of it.
fn median_squared_distance(points: &Rows) -> f64 {
    const DIGIT: u32 = 16;
    let count = points.len() as u64;
    // For each of the middle two: the bits so far, and its rank among the distances that have them.
    let mut middles = [(0, (count * count - 1) / 2), (0, count * count / 2)];
    for shift in [3, 2, 1, 0].map(|digits| digits * DIGIT) {
        let mut histograms = [vec![0; 1 << DIGIT], vec![0; 1 << DIGIT]];
        let mut tally = |distance: f64, times: u64| {
            let bits = distance.to_bits() >> shift;
            for (&(prefix, _), histogram) in middles.iter().zip(&mut histograms) {
                if bits >> DIGIT == prefix {
                    histogram[usize::from(bits as u16)] += times;
                }
            }
        };
        tally(0.0, count);
        each_pair(points.len(), |i, j| tally(squared_distance(points.row(i), points.row(j)), 2));
        for ((prefix, rank), histogram) in middles.iter_mut().zip(histograms) {
            let mut digit = 0;
            while *rank >= histogram[digit] {
                *rank -= histogram[digit];
                digit += 1;
            }
            *prefix = *prefix << DIGIT | digit as u64;
        }
    }
    f64::from_bits(middles[0].0).midpoint(f64::from_bits(middles[1].0))
}

#[cfg(test)]
mod tests {
    use firebox_core::Host;

    use super::*;
    use crate::totals::kept::median;

    #[test]
    fn the_median_distance_is_that_of_the_whole_list() {
        let host = Host::new();
        for (count, levels) in [(4, 1e9), (5, 1e9), (70, 1e9), (70, 3.0), (71, 2.0)] {
            let values = (0..2 * count).map(|_| (host.random() * levels).floor() / levels);
            let points = Rows::new(2, values.collect());
            let all = points.iter().flat_map(|x| points.iter().map(|y| squared_distance(x, y)));
            assert_eq!(median_squared_distance(&points), median(all.collect()));
        }
    }
}
