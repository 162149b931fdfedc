//! Layer norm, and RMS norm, which is the same without the mean.

use crate::machine::output::output;
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::Lanes;
use crate::reduce;

/// A norm over rows as wide as `gamma`.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a> {
    /// The factor of each column.
    pub gamma: &'a [f32],
    /// Whether a row's mean is taken off.
    pub is_centred: bool,
}

/// What the forward pass found in a row.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    mean: f32,
    inverse_deviation: f32,
}

impl LayerNorm<'_> {
    /// The output, and the moments of each row.
    pub fn forward(
        self,
        x: &[f32],
        beta: Option<&[f32]>,
        epsilon: f32,
    ) -> (Vec<f32>, Vec<Moments>) {
        let Self { gamma, is_centred } = self;
        let (width, size) = (gamma.len(), rows_per_task(gamma.len()));
        let mut moments = vec![Moments { mean: 0.0, inverse_deviation: 0.0 }; x.len() / width];
        let y = output(x.len(), |y| {
            let tasks =
                y.chunks(size * width).zip(x.chunks(size * width)).zip(moments.chunks_mut(size));
            threads::for_each(tasks, |((y, x), moments)| {
                vectorized!(|simd| {
                    for ((y, x), moments) in y.chunks(width).zip(x.chunks_exact(width)).zip(moments)
                    {
                        let mean =
                            if is_centred { reduce::sum(simd, x) / width as f32 } else { 0.0 };
                        let variance = reduce::spread(simd, x, mean) / width as f32;
                        let inverse_deviation = (variance + epsilon).sqrt().recip();
                        *moments = Moments { mean, inverse_deviation };
                        y.write(
                            #[inline(always)]
                            |at| {
                                let normal = (simd.load(&x[at]) - mean) * inverse_deviation;
                                match beta {
                                    Some(beta) => {
                                        normal.mul_add(simd.load(&gamma[at]), simd.load(&beta[at]))
                                    }
                                    None => normal * simd.load(&gamma[at]),
                                }
                            },
                        );
                    }
                });
            });
        });
        (y, moments)
    }

    /// The gradients of `x`, `gamma` and `beta`.
    pub fn backward(self, x: &[f32], moments: &[Moments], dy: &[f32]) -> [Vec<f32>; 3] {
        let Self { gamma, is_centred } = self;
        let (width, size) = (gamma.len(), rows_per_task(gamma.len()).max(16));
        let mut partial = Vec::new();
        let dx = output(x.len(), |dx| {
            partial = threads::map(dx.chunks(size * width).enumerate(), |(task, dx)| {
                let mut sums = vec![0.0; 2 * width];
                let (d_gamma, d_beta) = sums.split_at_mut(width);
                vectorized!(|simd| {
                    for (row, dx) in (task * size..).zip(dx.chunks(width)) {
                        let (x, dy) = (&x[row * width..][..width], &dy[row * width..][..width]);
                        let Moments { mean, inverse_deviation } = moments[row];
                        let along = reduce::sum_of(
                            simd,
                            width,
                            #[inline(always)]
                            |at| {
                                let dy = simd.load(&dy[at]);
                                let product = (simd.load(&x[at]) - mean) * inverse_deviation * dy;
                                product.add_to(&mut d_gamma[at]);
                                dy.add_to(&mut d_beta[at]);
                                product * simd.load(&gamma[at])
                            },
                        );
                        let slope = -along * inverse_deviation / width as f32;
                        let shift = if is_centred {
                            -reduce::dot(simd, dy, gamma) / width as f32
                        } else {
                            0.0
                        };
                        dx.write(
                            #[inline(always)]
                            |at| {
                                let rest = (simd.load(&x[at]) - mean).mul_add(slope, shift);
                                simd.load(&dy[at]).mul_add(simd.load(&gamma[at]), rest)
                                    * inverse_deviation
                            },
                        );
                    }
                });
                sums
            });
        });
        let mut d_gamma = reduce::total(partial);
        let d_beta = d_gamma.split_off(width);
        [dx, d_gamma, d_beta]
    }
}
