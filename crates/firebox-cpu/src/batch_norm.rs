//! Batch norm of `[batch, channels, area]`.

use bytemuck::Pod;

use crate::machine::output::{Part, in_tasks};
use crate::machine::simd::vectorized;
use crate::machine::threads::rows_per_task;
use crate::machine::vector::Lanes;
use crate::reduce;

/// The layout of a tensor whose second axis has the channels.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    /// How many planes each item of the batch has.
    pub channels: usize,
    /// How many elements each plane has.
    pub area: usize,
}

/// The mean and the biased variance of each channel.
#[derive(Clone, Debug)]
pub struct Statistics {
    /// The mean of each channel.
    pub means: Vec<f32>,
    /// The biased variance of each channel.
    pub variances: Vec<f32>,
}

impl Planes {
    /// The statistics of a batch.
    pub fn statistics(self, x: &[f32]) -> Statistics {
        let (area, count) = (self.area, (x.len() / self.channels) as f64);
        let planes = self.for_planes(x.len(), |first, moments| {
            vectorized!(|simd| moments.write_each(
                #[inline(always)]
                |index| {
                    let plane = self.of(x, first + index);
                    let mean = reduce::sum(simd, plane) / area as f32;
                    [mean, reduce::spread(simd, plane, mean)]
                }
            ))
        });
        let means = self.by_channel(&planes, |_, [mean, _]| mean * area as f64 / count);
        // The spread within the planes, and that between them.
        let variances = self.by_channel(&planes, |channel, [mean, spread]| {
            (spread + area as f64 * (mean - means[channel]).powi(2)) / count
        });
        Statistics { means: rounded(means), variances: rounded(variances) }
    }

    /// The sum of each channel.
    pub fn sums(self, x: &[f32]) -> Vec<f32> {
        let planes = self.for_planes(x.len(), |first, sums| {
            vectorized!(|simd| sums.write_each(
                #[inline(always)]
                |index| [reduce::sum(simd, self.of(x, first + index))]
            ))
        });
        rounded(self.by_channel(&planes, |_, [sum]| sum))
    }

    /// `N` figures of each plane. The planes go in the order of memory, which is faster than by channel.
    fn for_planes<const N: usize>(
        self,
        len: usize,
        write: impl Fn(usize, Part<'_, [f32; N]>) + Sync,
    ) -> Vec<[f32; N]>
    where
        [f32; N]: Pod,
    {
        in_tasks(len / self.area, rows_per_task(self.area), write)
    }

    /// For each channel, the sum of `term` over the figures of its planes.
    fn by_channel<const N: usize>(
        self,
        planes: &[[f32; N]],
        term: impl Fn(usize, [f64; N]) -> f64,
    ) -> Vec<f64> {
        let mut sums = vec![0.0; self.channels];
        for item in planes.chunks_exact(self.channels) {
            for (channel, (sum, figures)) in sums.iter_mut().zip(item).enumerate() {
                *sum += term(channel, figures.map(f64::from));
            }
        }
        sums
    }

    #[inline(always)]
    fn of(self, x: &[f32], plane: usize) -> &[f32] {
        &x[plane * self.area..][..self.area]
    }
}

fn rounded(values: Vec<f64>) -> Vec<f32> {
    values.into_iter().map(|value| value as f32).collect()
}

/// A norm with known statistics.
#[derive(Debug)]
pub struct BatchNorm {
    planes: Planes,
    means: Vec<f32>,
    inverse_deviations: Vec<f32>,
    /// `gamma` over the deviation.
    factors: Vec<f32>,
}

impl BatchNorm {
    /// A norm by `statistics`, which are the batch's own or running ones.
    pub fn new(planes: Planes, statistics: &Statistics, gamma: &[f32], epsilon: f32) -> Self {
        let inverse = |variance: &f32| (variance + epsilon).sqrt().recip();
        let inverse_deviations = Vec::from_iter(statistics.variances.iter().map(inverse));
        let factors = gamma.iter().zip(&inverse_deviations).map(|(a, b)| a * b).collect();
        Self { planes, means: statistics.means.clone(), inverse_deviations, factors }
    }

    /// The output.
    pub fn forward(&self, x: &[f32], beta: &[f32]) -> Vec<f32> {
        let Planes { channels, area } = self.planes;
        in_tasks(x.len(), rows_per_task(area) * area, |start, y| {
            vectorized!(|simd| {
                for (plane, y) in (start / area..).zip(y.chunks(area)) {
                    let (x, c) = (&x[plane * area..][..area], plane % channels);
                    let (mean, factor, beta) = (self.means[c], self.factors[c], beta[c]);
                    y.write(
                        #[inline(always)]
                        |at| (simd.load(&x[at]) - mean).mul_add(factor, beta),
                    );
                }
            });
        })
    }

    /// The gradients of `gamma` and `beta`.
    pub fn parameter_gradients(&self, x: &[f32], dy: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let planes = self.planes;
        let sums = planes.for_planes(x.len(), |first, sums| {
            vectorized!(|simd| sums.write_each(
                #[inline(always)]
                |index| {
                    let plane = first + index;
                    let (x, dy) = (planes.of(x, plane), planes.of(dy, plane));
                    let mean = self.means[plane % planes.channels];
                    let along = reduce::sum_of(
                        simd,
                        x.len(),
                        #[inline(always)]
                        |at| (simd.load(&x[at]) - mean) * simd.load(&dy[at]),
                    );
                    [along, reduce::sum(simd, dy)]
                }
            ))
        });
        let d_gamma =
            planes.by_channel(&sums, |c, [along, _]| along * f64::from(self.inverse_deviations[c]));
        (rounded(d_gamma), rounded(planes.by_channel(&sums, |_, [_, sum]| sum)))
    }

    /// The gradient of `x`. If the statistics were the batch's own, it depends on the
    /// [parameters' gradients](Self::parameter_gradients).
    pub fn input_gradient(&self, x: &[f32], dy: &[f32], own: Option<(&[f32], &[f32])>) -> Vec<f32> {
        let Planes { channels, area } = self.planes;
        let count = (x.len() / channels) as f32;
        in_tasks(x.len(), rows_per_task(area) * area, |start, dx| {
            vectorized!(|simd| {
                for (plane, dx) in (start / area..).zip(dx.chunks(area)) {
                    let (x, dy) = (&x[plane * area..][..area], &dy[plane * area..][..area]);
                    let c = plane % channels;
                    let (mean, factor) = (self.means[c], self.factors[c]);
                    let Some((d_gamma, d_beta)) = own else {
                        dx.write(
                            #[inline(always)]
                            |at| simd.load(&dy[at]) * factor,
                        );
                        continue;
                    };
                    let (slope, shift) =
                        (d_gamma[c] * self.inverse_deviations[c] / count, d_beta[c] / count);
                    dx.write(
                        #[inline(always)]
                        |at| {
                            (simd.load(&dy[at]) - (simd.load(&x[at]) - mean).mul_add(slope, shift))
                                * factor
                        },
                    );
                }
            });
        })
    }
}
