//! Means and the sums of squares around them, by Welford's and Chan's updates. Plain sums of squares
//! would lose the variance of values far from zero.
//!
//! Two parts are pooled by the gap between their means: the mean moves by a share of the gap, and
//! the squares grow by the gap's square times a weight. A sample is a part with no spread.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::sums::Sum;
use super::{Totals, require_samples, same_width};
use crate::error::require;
use crate::linalg;
use crate::rows::Rows;

/// The share and the weight of the gap when `theirs` samples join `ours`.
fn pooling(ours: u64, theirs: u64) -> (f64, f64) {
    let share = theirs as f64 / (ours + theirs).max(1) as f64;
    (share, ours as f64 * share)
}

/// The moments of pairs of numbers `(x, y)`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Moments {
    pub(crate) count: u64,
    /// The first pair. Means are kept relative to it, where floats are dense.
    origin: [f64; 2],
    means: [f64; 2],
    pub(crate) squares: [f64; 2],
    products: f64,
    pub(crate) squared_errors: Sum,
}

impl Moments {
    /// Merges everything but the squared errors.
    fn pool(&mut self, other: &Self) {
        if self.count == 0 {
            self.origin = other.origin;
        }
        let (share, weight) = pooling(self.count, other.count);
        let gaps = [0, 1].map(|side| {
            (other.origin[side] - self.origin[side]) + (other.means[side] - self.means[side])
        });
        for (side, gap) in gaps.into_iter().enumerate() {
            self.means[side] += gap * share;
            self.squares[side] += other.squares[side] + weight * gap * gap;
        }
        self.products += other.products + weight * gaps[0] * gaps[1];
        self.count += other.count;
    }

    pub(crate) fn correlation(&self) -> Result<f64> {
        require_samples(self.count > 0)?;
        let [of_predictions, of_targets] = self.squares;
        require!(of_predictions > 0.0, Undefined, "the predictions are all the same");
        require!(of_targets > 0.0, Undefined, "the targets are all the same");
        // One root of the product makes a perfect correlation exactly 1, unless it overflows.
        let spread = Some((of_predictions * of_targets).sqrt()).filter(|spread| spread.is_normal());
        let spread = spread.unwrap_or_else(|| of_predictions.sqrt() * of_targets.sqrt());
        Ok((self.products / spread).clamp(-1.0, 1.0))
    }
}

impl Extend<(f64, f64)> for Moments {
    fn extend<I: IntoIterator<Item = (f64, f64)>>(&mut self, pairs: I) {
        for (x, y) in pairs {
            self.pool(&Self { count: 1, origin: [x, y], ..Self::default() });
            self.squared_errors.add((x - y) * (x - y));
        }
    }
}

impl Totals for Moments {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.pool(other);
        self.squared_errors.merge(&other.squared_errors)
    }
}

/// The mean of vectors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Centre {
    pub(crate) count: u64,
    pub(crate) mean: Vec<f64>,
}

impl Centre {
    /// Takes in `count` vectors with that `mean`. Returns the gap, scaled so that its squares and
    /// products are what the spread grows by.
    fn pool(&mut self, count: u64, mean: &[f64]) -> Result<Vec<f64>> {
        same_width(self.mean.len(), mean.len())?;
        if self.mean.is_empty() {
            self.mean = mean.to_vec();
        }
        let (share, weight) = pooling(self.count, count);
        self.count += count;
        let close = |(ours, theirs): (&mut f64, &f64)| {
            let gap = theirs - *ours;
            *ours += gap * share;
            gap * weight.sqrt()
        };
        Ok(self.mean.iter_mut().zip(mean).map(close).collect())
    }
}

/// The mean of vectors, and the sum of their squared distances from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spread {
    pub(crate) centre: Centre,
    pub(crate) squares: Sum,
}

impl Spread {
    /// Takes in `count` times the same vector.
    pub(crate) fn add(&mut self, count: u64, vector: &[f64]) -> Result<()> {
        let gap = self.centre.pool(count, vector)?;
        self.squares.add(linalg::dot(&gap, &gap));
        Ok(())
    }
}

impl Totals for Spread {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.add(other.centre.count, &other.centre.mean)?;
        self.squares.merge(&other.squares)
    }
}

/// The mean of vectors, and the sum of their outer products around it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "UncheckedScatter")]
pub(crate) struct Scatter {
    pub(crate) centre: Centre,
    /// A square matrix, row by row.
    pub(crate) products: Vec<f64>,
}

#[derive(Deserialize)]
struct UncheckedScatter {
    centre: Centre,
    products: Vec<f64>,
}

impl TryFrom<UncheckedScatter> for Scatter {
    type Error = &'static str;

    fn try_from(
        UncheckedScatter { centre, products }: UncheckedScatter,
    ) -> Result<Self, Self::Error> {
        let is_square = centre.mean.len().checked_pow(2) == Some(products.len());
        is_square.then_some(Self { centre, products }).ok_or("the matrix does not fit the mean")
    }
}

impl Scatter {
    pub(crate) fn add(&mut self, mut rows: Rows) -> Result<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        let mean = linalg::centroid(rows.iter());
        let gap = self.centre.pool(rows.len() as u64, &mean)?;
        for row in rows.iter_mut() {
            row.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
        }
        rows.push(&gap);
        linalg::add_outer_products(&mut self.products, &rows);
        Ok(())
    }
}

impl Totals for Scatter {
    fn merge(&mut self, other: &Self) -> Result<()> {
        let gap = self.centre.pool(other.centre.count, &other.centre.mean)?;
        if !gap.is_empty() {
            linalg::add_outer_products(&mut self.products, &Rows::new(gap.len(), gap));
        }
        self.products.iter_mut().zip(&other.products).for_each(|(ours, theirs)| *ours += theirs);
        Ok(())
    }
}
