use firebox_core::{Backend, Result, Tensor, Value};
use serde::{Deserialize, Serialize};

use crate::Input;
use crate::builtin::{builtin, without_settings};
use crate::error::require;
use crate::totals::{Sum, Totals, require_samples};

/// The centred moments of pairs `(x, y)`, by Welford's and Chan's updates. Plain sums of squares
/// would lose the variance of values far from zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Moments {
    count: u64,
    /// The first pair. Means are kept relative to it, where floats are dense.
    origin: [f64; 2],
    means: [f64; 2],
    squares: [f64; 2],
    products: f64,
    squared_errors: Sum,
}

impl Moments {
    fn extend(&mut self, pairs: impl IntoIterator<Item = (f64, f64)>) {
        for (x, y) in pairs {
            self.pool(&Self { count: 1, origin: [x, y], ..Self::default() });
            self.squared_errors.add((x - y) * (x - y));
        }
    }

    /// Merges everything but the squared errors.
    fn pool(&mut self, other: &Self) {
        if self.count == 0 {
            self.origin = other.origin;
        }
        let count = self.count + other.count;
        let share = other.count as f64 / count.max(1) as f64;
        let weight = self.count as f64 * share;
        let gaps = [0, 1].map(|side| {
            (other.origin[side] - self.origin[side]) + (other.means[side] - self.means[side])
        });
        for (side, gap) in gaps.into_iter().enumerate() {
            self.means[side] += gap * share;
            self.squares[side] += other.squares[side] + weight * gap * gap;
        }
        self.products += other.products + weight * gaps[0] * gaps[1];
        self.count = count;
    }

    fn correlation(&self) -> Result<Value> {
        require_samples(self.count > 0)?;
        let [of_predictions, of_targets] = self.squares;
        require!(of_predictions > 0.0, Undefined, "the predictions are all the same");
        require!(of_targets > 0.0, Undefined, "the targets are all the same");
        // One root of the product makes a perfect correlation exactly 1, unless it overflows.
        let spread = Some((of_predictions * of_targets).sqrt()).filter(|spread| spread.is_normal());
        let spread = spread.unwrap_or_else(|| of_predictions.sqrt() * of_targets.sqrt());
        Ok((self.products / spread).clamp(-1.0, 1.0).into())
    }
}

impl Totals for Moments {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.pool(other);
        self.squared_errors.merge(&other.squared_errors)
    }
}

/// Requires one number for each sample: `[N]`, or the `[N, 1]` of a linear layer on both sides.
fn columns<T: Tensor>(batch: Input<T>) -> Result<Input<T>> {
    let shape = crate::check::same_shape(&batch)?;
    require!(matches!(shape, [_] | [_, 1]), ShapeMismatch, "expected [N], found {shape:?}");
    Ok(batch)
}

macro_rules! of_pairs {
    ($(#[$docs:meta])* $type:ident($totals:ty), $name:literal, $compute:expr) => {
        without_settings!($(#[$docs])* $type($totals));

        builtin!($type, $name, {
            fn reduce<B: Backend>(&self, _: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
                columns(batch)
            }

            fn accumulate(&mut self, batch: &Input) -> Result<()> {
                self.totals.extend(batch.pairs()?);
                Ok(())
            }

            fn compute(&self) -> Result<Value> {
                $compute(&self.totals)
            }
        });
    };
}

of_pairs! {
    /// The coefficient of determination of `(predictions, targets)`, both `[N]`.
    ///
    /// With a constant target it is 1 if every prediction is exact, and 0 otherwise. It is undefined
    /// for a single sample.
    R2(Moments), "r2", r2
}

fn r2(moments: &Moments) -> Result<Value> {
    require_samples(moments.count > 0)?;
    require!(moments.count > 1, Undefined, "one sample has no variance to explain");
    let (errors, variation) = (moments.squared_errors.value(), moments.squares[1]);
    Ok(if variation > 0.0 { 1.0 - errors / variation } else { f64::from(errors == 0.0) }.into())
}

of_pairs! {
    /// The linear correlation of `(predictions, targets)`, both `[N]`. It is undefined if either
    /// is constant.
    Pearson(Moments), "pearson", Moments::correlation
}

of_pairs! {
    /// The correlation of the ranks of `(predictions, targets)`, both `[N]`. It is undefined if
    /// either is constant.
    ///
    /// Tied values share their mean rank. Every sample is kept, in 16 bytes.
    Spearman(Pairs), "spearman", Pairs::rank_correlation
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Pairs(Vec<(f64, f64)>);

impl Pairs {
    fn extend(&mut self, pairs: impl IntoIterator<Item = (f64, f64)>) {
        self.0.extend(pairs);
    }

    fn rank_correlation(&self) -> Result<Value> {
        let mut pairs = self.0.clone();
        // Each round ranks one side and swaps it for the other. The full sort also leaves an order
        // that owes nothing to the order of arrival.
        for _ in 0..2 {
            pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let mut below = 0;
            for tied in pairs.chunk_by_mut(|a, b| a.0 == b.0) {
                let rank = below as f64 + (tied.len() - 1) as f64 / 2.0;
                below += tied.len();
                tied.iter_mut().for_each(|pair| *pair = (pair.1, rank));
            }
        }
        let mut moments = Moments::default();
        moments.extend(pairs);
        moments.correlation()
    }
}

impl Totals for Pairs {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.0.extend(&other.0);
        Ok(())
    }
}
