use crate::machine::output::in_tasks;
use crate::machine::simd::vectorized;
use crate::machine::threads::rows_per_task;
use crate::machine::vector::{Lanes, for_vectors};
use crate::{Windows, reduce};

/// The means of windows.
#[derive(Debug)]
pub struct AveragePool {
    windows: Windows,
    /// One over the number of elements in each window.
    shares: Vec<f32>,
}

impl AveragePool {
    /// With `counts_padding`, the padding counts as zeros. Otherwise it does not count.
    pub fn new(windows: Windows, counts_padding: bool) -> Self {
        let mut pool = Self { windows, shares: vec![1.0; windows.output_area()] };
        let counts = match counts_padding {
            true => vec![windows.taps() as f32; windows.output_area()],
            false => pool.forward(&vec![1.0; windows.input_area()]),
        };
        pool.shares = counts.into_iter().map(|count| count.max(1.0).recip()).collect();
        pool
    }

    /// The output.
    pub fn forward(&self, x: &[f32]) -> Vec<f32> {
        self.windows.map_unfolded(&self.windows.bands(), x, |_, band, rows, y| {
            let shares = &self.shares[band.positions.clone()];
            vectorized!(|simd| y.write(
                #[inline(always)]
                |at| {
                    let mut sum = simd.splat(0.0);
                    for tap in 0..self.windows.taps() {
                        sum = sum + simd.load(&rows[tap * band.pitch..][at.whole()]);
                    }
                    sum * simd.load(&shares[at])
                }
            ));
        })
    }

    /// The gradient of the input.
    pub fn backward(&self, dy: &[f32]) -> Vec<f32> {
        self.windows.fold_outputs(dy, |_, band, dy, rows| {
            let shares = &self.shares[band.positions.clone()];
            vectorized!(|simd| for_vectors(
                dy.len(),
                #[inline(always)]
                |at| {
                    let share = simd.load(&dy[at]) * simd.load(&shares[at]);
                    for tap in 0..self.windows.taps() {
                        share.store(&mut rows[tap * band.pitch..][at.whole()]);
                    }
                }
            ));
        })
    }
}

/// The mean of each plane of `area` elements.
pub fn global_average(x: &[f32], area: usize) -> Vec<f32> {
    in_tasks(x.len() / area, rows_per_task(area), |start, y| {
        vectorized!(|simd| {
            for (y, plane) in y.filled(0.0).iter_mut().zip(x[start * area..].chunks_exact(area)) {
                *y = reduce::sum(simd, plane) / area as f32;
            }
        });
    })
}

/// The gradient of [`global_average`]'s input.
pub fn global_average_backward(dy: &[f32], area: usize) -> Vec<f32> {
    in_tasks(dy.len() * area, rows_per_task(area) * area, |start, dx| {
        for (dx, dy) in dx.chunks(area).zip(&dy[start / area..]) {
            dx.filled(dy / area as f32);
        }
    })
}
