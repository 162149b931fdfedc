//! Pooling of planes, over their [unfolded](Windows) rows.

use crate::machine::output::{in_tasks, output};
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::{Lanes, for_vectors};
use crate::windows::Band;
use crate::{Windows, reduce};

/// The maxima of windows, and where they lie.
#[derive(Debug)]
pub struct MaxPool {
    windows: Windows,
    /// The bits of each maximum's index in its plane, plus one. Zero is a window of only padding.
    places: Vec<f32>,
}

impl MaxPool {
    /// The output. Of equal elements the first wins, and a NaN beats all.
    pub fn forward(x: &[f32], windows: Windows) -> (Vec<f32>, Self) {
        let (area, out_area) = (windows.input_area(), windows.output_area());
        let indices = Vec::from_iter((1..=area as u32).map(f32::from_bits));
        let bands = windows.bands();
        let unfolded = |band: &Band| {
            let mut rows = vec![0.0; band.rows_len()];
            band.unfold(&indices, 1, &mut rows);
            rows
        };
        let candidates = Vec::from_iter(bands.iter().map(unfolded));
        let (len, size) = (x.len() / area * out_area, rows_per_task(area));
        let mut y = Vec::new();
        let places = output(len, |places| {
            y = output(len, |y| {
                let tasks = y.chunks(size * out_area).zip(places.chunks(size * out_area));
                threads::for_each(tasks.enumerate(), |(task, (y, places))| {
                    let (y, places) = (y.filled(0.0), places.filled(0.0));
                    windows.for_unfolded(
                        &bands,
                        &x[task * size * area..],
                        y.len() / out_area,
                        |plane, band, rows| {
                            let [y, places] = [&mut *y, &mut *places]
                                .map(|all| &mut all[plane * out_area..][band.positions.clone()]);
                            choose(
                                rows,
                                &candidates[band.positions.start / bands[0].positions.len()],
                                band.pitch,
                                y,
                                places,
                            );
                        },
                    );
                });
            });
        });
        (y, Self { windows, places })
    }

    /// The gradient of the input.
    pub fn backward(&self, dy: &[f32]) -> Vec<f32> {
        let (area, out_area) = (self.windows.input_area(), self.windows.output_area());
        in_tasks(dy.len() / out_area * area, rows_per_task(area) * area, |start, dx| {
            let first = start / area * out_area;
            let outputs =
                dy[first..].chunks_exact(out_area).zip(self.places[first..].chunks_exact(out_area));
            for (dx, (dy, places)) in dx.chunks(area).zip(outputs) {
                let dx = dx.filled(0.0);
                for (dy, place) in dy.iter().zip(places) {
                    if let Some(dx) = dx.get_mut((place.to_bits() as usize).wrapping_sub(1)) {
                        *dx += dy;
                    }
                }
            }
        })
    }
}

/// Finds the largest of each column of `rows`, with its place from `candidates`.
fn choose(rows: &[f32], candidates: &[f32], pitch: usize, y: &mut [f32], places: &mut [f32]) {
    vectorized!(|simd| {
        for_vectors(
            y.len(),
            #[inline(always)]
            |at| {
                let (mut best, mut place) = (simd.splat(f32::NEG_INFINITY), simd.splat(0.0));
                let mut tap = at.whole();
                while tap.start < rows.len() {
                    let (value, candidate) = (simd.load(&rows[tap]), simd.load(&candidates[tap]));
                    tap.start += pitch;
                    let is_better =
                        simd.below(place.bits(), 1) | best.less_than(value) | value.is_nan();
                    let wins = is_better & !simd.below(candidate.bits(), 1);
                    (best, place) = (wins.select(value, best), wins.select(candidate, place));
                }
                best.store(&mut y[at]);
                place.store(&mut places[at]);
            },
        );
    });
}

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
