//! What happens to gradients and weights between two steps, in one pass each.
//!
//! Results must have the bits of the tensor operations that they replace. So each loop does the same
//! operations in the same order, without fused multiply-adds. The compiler vectorises it.

use std::ops::{Add, Mul};

use bytemuck::Pod;

use crate::machine::output::in_tasks;
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, GRAIN};

/// `f32` or `f64`.
pub trait Float: Pod + Add<Output = Self> + Mul<Output = Self> + Send + Sync {}

impl Float for f32 {}
impl Float for f64 {}

/// One step of Burn's Adam or AdamW.
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    /// How much of each moment is kept.
    pub betas: [f32; 2],
    /// What is added to the denominator.
    pub epsilon: f32,
    /// The learning rate.
    pub rate: f32,
    /// Which step this is, counted from 1.
    pub time: i32,
}

impl Adam {
    /// Adam's update of `[weights, means, squares]`.
    pub fn step(self, state: [&mut [f32]; 3], gradients: &[f32]) {
        let [beta_1, beta_2] = self.betas;
        let root_of_bias = (1.0 - beta_2.powi(self.time)).sqrt();
        let unbias = root_of_bias / (1.0 - beta_1.powi(self.time));
        let (epsilon, rate) = (self.epsilon * root_of_bias, self.rate);
        self.update(state, gradients, move |weight, mean, square| {
            weight - mean * unbias / (square.sqrt() + epsilon) * rate
        });
    }

    /// AdamW's update, which first multiplies each weight by `kept`.
    pub fn decoupled_step(self, state: [&mut [f32]; 3], gradients: &[f32], kept: f32) {
        let [bias_1, bias_2] = self.betas.map(|beta| 1.0 - beta.powi(self.time));
        let Self { epsilon, rate, .. } = self;
        self.update(state, gradients, move |weight, mean, square| {
            weight * kept - mean / bias_1 / ((square / bias_2).sqrt() + epsilon) * rate
        });
    }

    fn update(
        self,
        state: [&mut [f32]; 3],
        gradients: &[f32],
        rule: impl Fn(f32, f32, f32) -> f32 + Copy + Sync,
    ) {
        let [weights, means, squares] = state.map(|values| values.chunks_mut(GRAIN));
        let tasks = weights.zip(gradients.chunks(GRAIN)).zip(means.zip(squares));
        threads::for_each(tasks, |((weights, gradients), (means, squares))| {
            vectorized!(|simd| self.update_chunk(weights, means, squares, gradients, rule));
        });
    }

    #[inline(always)]
    fn update_chunk(
        self,
        weights: &mut [f32],
        means: &mut [f32],
        squares: &mut [f32],
        gradients: &[f32],
        rule: impl Fn(f32, f32, f32) -> f32,
    ) {
        let [beta_1, beta_2] = self.betas;
        for ((weight, &gradient), (mean, square)) in
            weights.iter_mut().zip(gradients).zip(means.iter_mut().zip(squares))
        {
            *mean = *mean * beta_1 + gradient * (1.0 - beta_1);
            *square = *square * beta_2 + gradient * gradient * (1.0 - beta_2);
            *weight = rule(*weight, *mean, *square);
        }
    }
}

/// `a x + b y`.
pub fn axpby<T: Float>(a: T, x: &[T], b: T, y: &[T]) -> Vec<T> {
    in_tasks(x.len(), GRAIN, |start, sums| {
        vectorized!(|simd| {
            let (x, y) = (&x[start..][..sums.len()], &y[start..][..sums.len()]);
            sums.write_each(move |i| x[i] * a + y[i] * b);
        });
    })
}

/// `x` times `factor`.
pub fn scale<T: Float>(x: &[T], factor: T) -> Vec<T> {
    in_tasks(x.len(), GRAIN, |start, products| {
        vectorized!(|simd| {
            let x = &x[start..][..products.len()];
            products.write_each(move |i| x[i] * factor);
        });
    })
}

/// For each piece, `N` interleaved running sums of its squares, and then the squares that are left over.
///
/// A `sum()` that also keeps `N` running sums gives the same bits for this list as for all squares.
pub fn folded_squares<T: Float, const N: usize>(pieces: &[&[T]]) -> Vec<Vec<T>> {
    threads::map(pieces.iter(), |piece| {
        let (rows, rest) = piece.as_chunks::<N>();
        let sums = vectorized!(|simd| {
            let mut sums = [T::zeroed(); N];
            for row in rows {
                for (sum, &x) in sums.iter_mut().zip(row) {
                    *sum = *sum + x * x;
                }
            }
            sums
        });
        sums.into_iter().chain(rest.iter().map(|&x| x * x)).collect()
    })
}
