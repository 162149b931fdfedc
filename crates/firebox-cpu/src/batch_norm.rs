//! Batch norm of `[batch, channels, area]`.

use crate::machine::output::in_tasks;
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::{Lanes, blocks};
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
    /// One for each channel.
    pub means: Vec<f32>,
    /// Likewise.
    pub variances: Vec<f32>,
}

impl Planes {
    /// The statistics of a batch.
    pub fn statistics(self, x: &[f32]) -> Statistics {
        let count = (x.len() / self.channels) as f64;
        let moments = self.for_channels(x.len(), |channel| {
            vectorized!(|simd| {
                let (mut sum, mut spread) = (0.0, 0.0);
                for plane in self.of(x, channel) {
                    sum += f64::from(reduce::sum(simd, plane));
                }
                let mean = (sum / count) as f32;
                for plane in self.of(x, channel) {
                    spread += f64::from(reduce::spread(simd, plane, mean));
                }
                (mean, (spread / count) as f32)
            })
        });
        let (means, variances) = moments.into_iter().unzip();
        Statistics { means, variances }
    }

    /// The sum of each channel.
    pub fn sums(self, x: &[f32]) -> Vec<f32> {
        self.for_channels(x.len(), |channel| {
            vectorized!(|simd| {
                let mut sum = 0.0;
                for plane in self.of(x, channel) {
                    sum += f64::from(reduce::sum(simd, plane));
                }
                sum as f32
            })
        })
    }

    fn for_channels<V: Clone + Send>(self, len: usize, of: impl Fn(usize) -> V + Sync) -> Vec<V> {
        let tasks = blocks(self.channels, rows_per_task(len / self.channels));
        threads::map(tasks, |channels| Vec::from_iter(channels.map(&of))).concat()
    }

    #[inline(always)]
    fn of(self, x: &[f32], channel: usize) -> impl Iterator<Item = &[f32]> {
        x.chunks_exact(self.area).skip(channel).step_by(self.channels)
    }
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
        let sums = planes.for_channels(x.len(), |c| {
            vectorized!(|simd| {
                let (mean, mut along, mut sum) = (self.means[c], 0.0, 0.0);
                for (x, dy) in planes.of(x, c).zip(planes.of(dy, c)) {
                    along += f64::from(reduce::sum_of(
                        simd,
                        x.len(),
                        #[inline(always)]
                        |at| (simd.load(&x[at]) - mean) * simd.load(&dy[at]),
                    ));
                    sum += f64::from(reduce::sum(simd, dy));
                }
                (along as f32 * self.inverse_deviations[c], sum as f32)
            })
        });
        sums.into_iter().unzip()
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
