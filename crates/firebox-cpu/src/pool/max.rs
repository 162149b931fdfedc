use super::halving;
use crate::Windows;
use crate::machine::output::{Part, in_tasks, output};
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::{Lanes, for_vectors};
use crate::windows::Band;

/// Where the maxima of windows lie.
#[derive(Debug)]
pub struct MaxPool {
    windows: Windows,
    /// Each maximum's index in its plane plus one, stored as the bits of a float. Zero is a window of
    /// only padding. [`halving`] stores the place within the window instead.
    places: Vec<f32>,
}

impl MaxPool {
    /// The output. Of equal elements the first wins, and a NaN beats all.
    pub fn forward(x: &[f32], windows: Windows) -> (Vec<f32>, Self) {
        if halving::fits(windows) {
            return Self::in_tasks(x, windows, |x, y, places| {
                halving::forward(windows, x, y, places)
            });
        }
        let (bands, out_area) = (windows.bands(), windows.output_area());
        let indices = Vec::from_iter((1..=windows.input_area() as u32).map(f32::from_bits));
        let unfolded = |band: &Band| {
            let mut rows = vec![0.0; band.rows_len()];
            band.unfold(&indices, 1, &mut rows);
            rows
        };
        let candidates = Vec::from_iter(bands.iter().map(unfolded));
        Self::in_tasks(x, windows, |x, y, places| {
            let (y, places) = (y.filled(0.0), places.filled(0.0));
            windows.for_unfolded(&bands, x, y.len() / out_area, |plane, band, rows| {
                let [y, places] = [&mut *y, &mut *places]
                    .map(|all| &mut all[plane * out_area..][band.positions.clone()]);
                let candidates = &candidates[band.positions.start / bands[0].positions.len()];
                choose(rows, candidates, band.pitch, y, places);
            });
        })
    }

    /// `pool` writes the maxima and the places of as many planes as fit, from the start of its input.
    fn in_tasks(
        x: &[f32],
        windows: Windows,
        pool: impl Fn(&[f32], Part<'_>, Part<'_>) + Sync,
    ) -> (Vec<f32>, Self) {
        let (area, out_area) = (windows.input_area(), windows.output_area());
        let (len, size) = (x.len() / area * out_area, rows_per_task(area));
        let mut y = Vec::new();
        let places = output(len, |places| {
            y = output(len, |y| {
                let tasks = y.chunks(size * out_area).zip(places.chunks(size * out_area));
                threads::for_each(tasks.enumerate(), |(task, (y, places))| {
                    pool(&x[task * size * area..], y, places)
                });
            });
        });
        (y, Self { windows, places })
    }

    /// The gradient of the input.
    pub fn backward(&self, dy: &[f32]) -> Vec<f32> {
        let (area, out_area) = (self.windows.input_area(), self.windows.output_area());
        in_tasks(dy.len() / out_area * area, rows_per_task(area) * area, |start, dx| {
            let (dy, places) =
                (&dy[start / area * out_area..], &self.places[start / area * out_area..]);
            if halving::fits(self.windows) {
                return halving::backward(self.windows, dy, places, dx);
            }
            for (dx, (dy, places)) in
                dx.chunks(area).zip(dy.chunks_exact(out_area).zip(places.chunks_exact(out_area)))
            {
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
