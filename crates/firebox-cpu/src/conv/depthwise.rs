//! Convolution with one filter for each channel, where a product would have a single row.

use crate::machine::output::in_tasks;
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::{Lanes, for_vectors};
use crate::{Windows, reduce};

pub(super) fn forward(
    windows: Windows,
    x: &[f32],
    weights: &[f32],
    bias: Option<&[f32]>,
) -> Vec<f32> {
    let (taps, bands) = (windows.taps(), windows.bands());
    windows.map_unfolded(&bands, x, |plane, band, rows, y| {
        let channel = plane % (weights.len() / taps);
        let (weights, bias) =
            (&weights[channel * taps..][..taps], bias.map_or(0.0, |bias| bias[channel]));
        vectorized!(|simd| y.write(
            #[inline(always)]
            |at| {
                let mut sum = simd.splat(bias);
                for (tap, &weight) in weights.iter().enumerate() {
                    sum = simd.load(&rows[tap * band.pitch..][at.whole()]).mul_add(weight, sum);
                }
                sum
            }
        ));
    })
}

pub(super) fn input_gradient(windows: Windows, weights: &[f32], dy: &[f32]) -> Vec<f32> {
    let taps = windows.taps();
    windows.fold_outputs(dy, |plane, band, dy, rows| {
        let weights = &weights[plane % (weights.len() / taps) * taps..][..taps];
        vectorized!(|simd| for_vectors(
            dy.len(),
            #[inline(always)]
            |at| {
                let dy = simd.load(&dy[at]);
                for (tap, &weight) in weights.iter().enumerate() {
                    (dy * weight).store(&mut rows[tap * band.pitch..][at.whole()]);
                }
            }
        ));
    })
}

pub(super) fn weight_gradient(
    windows: Windows,
    channels: usize,
    x: &[f32],
    dy: &[f32],
) -> Vec<f32> {
    let (taps, bands) = (windows.taps(), windows.bands());
    let (area, out_area) = (windows.input_area(), windows.output_area());
    let at_once = rows_per_task(x.len() / channels)
        .max(bands[0].planes_at_once())
        .min(channels.div_ceil(threads::count()));
    in_tasks(channels * taps, at_once * taps, |start, sums| {
        let sums = sums.filled(0.0);
        for first in (start / taps..x.len() / area).step_by(channels) {
            windows.for_unfolded(
                &bands,
                &x[first * area..],
                sums.len() / taps,
                |plane, band, rows| {
                    let dy = &dy[(first + plane) * out_area..][band.positions.clone()];
                    vectorized!(|simd| {
                        for (tap, sum) in sums[plane * taps..][..taps].iter_mut().enumerate() {
                            *sum += reduce::dot(simd, dy, &rows[tap * band.pitch..]);
                        }
                    });
                },
            );
        }
    })
}
