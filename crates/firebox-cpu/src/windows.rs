//! The sliding windows of convolution and pooling, as rows of a matrix ("im2col").
//!
//! A *tap* is a place in the window. Unfolding a plane gives one row for each tap, with what that tap
//! sees at each position of the output, and zero in the padding. Positions go in *bands*, so that the
//! rows stay in the cache. Which elements go where is worked out once for a band, as *runs* of up to
//! one vector, and serves every plane.

use std::ops::Range;

use crate::machine::output::{Part, in_tasks};
use crate::machine::scratch::{Scratch, pitch};
use crate::machine::simd::{Simd, vectorized};
use crate::machine::threads::rows_per_task;
use crate::machine::vector::{LANES, Lanes, Vector, blocks};
use crate::product::WIDTH;

/// How many unfolded elements are worked on at once, where each plane stands alone.
const UNFOLDED: usize = 1 << 13;

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The length of the input, without padding.
    pub input: usize,
    /// How many positions the window takes.
    pub output: usize,
    /// How many taps it has.
    pub kernel: usize,
    /// From one position to the next.
    pub stride: usize,
    /// From one tap to the next.
    pub dilation: usize,
    /// The padding before the input.
    pub padding: usize,
}

impl Axis {
    /// The positions at which `tap` lies inside the input.
    fn inside(self, tap: usize) -> Range<usize> {
        let first_at = |index: usize| {
            (index + self.padding).saturating_sub(tap * self.dilation).div_ceil(self.stride)
        };
        first_at(0)..first_at(self.input).min(self.output)
    }

    fn index(self, position: usize, tap: usize) -> usize {
        position * self.stride + tap * self.dilation - self.padding
    }
}

/// The windows over a plane: down, and across.
#[derive(Clone, Copy, Debug)]
pub struct Windows(pub [Axis; 2]);

impl Windows {
    pub(crate) fn input_area(self) -> usize {
        self.0[0].input * self.0[1].input
    }

    pub(crate) fn output_area(self) -> usize {
        self.0[0].output * self.0[1].output
    }

    pub(crate) fn taps(self) -> usize {
        self.0[0].kernel * self.0[1].kernel
    }

    /// Whether unfolding would be a mere copy.
    pub(crate) fn is_identity(self) -> bool {
        self.0.iter().all(|axis| (axis.kernel, axis.stride, axis.output) == (1, 1, axis.input))
    }

    /// Bands of about equal length.
    pub(crate) fn bands(self) -> Vec<Band> {
        let area = self.output_area();
        let len = area.div_ceil(area.div_ceil(WIDTH)).next_multiple_of(LANES);
        blocks(area, len).map(|positions| Band::new(self, positions)).collect()
    }
}

/// For kernels in which each plane of the output depends on one plane of the input.
impl Windows {
    /// Shows `visit` the unfolded rows of the first `count` planes of `x`: each plane's bands in order.
    pub(crate) fn for_unfolded(
        self,
        bands: &[Band],
        x: &[f32],
        count: usize,
        mut visit: impl FnMut(usize, &Band, &[f32]),
    ) {
        let at_once = bands[0].planes_at_once();
        let mut rows = Scratch::new(at_once * bands[0].rows_len());
        for planes in blocks(count, at_once) {
            for band in bands {
                band.unfold(&x[planes.start * self.input_area()..], planes.len(), &mut rows);
                for (plane, rows) in planes.clone().zip(rows.chunks_exact(band.rows_len())) {
                    visit(plane, band, rows);
                }
            }
        }
    }

    /// The output of all planes. `write` makes one band of one plane from its unfolded rows.
    pub(crate) fn map_unfolded(
        self,
        bands: &[Band],
        x: &[f32],
        write: impl Fn(usize, &Band, &[f32], Part<'_>) + Sync,
    ) -> Vec<f32> {
        let (area, out_area) = (self.input_area(), self.output_area());
        in_tasks(x.len() / area * out_area, rows_per_task(area) * out_area, |start, y| {
            let (first, mut y) = (start / out_area, Vec::from_iter(y.chunks(out_area)));
            self.for_unfolded(bands, &x[first * area..], y.len(), |plane, band, rows| {
                write(first + plane, band, rows, y[plane].take(band.positions.len()));
            });
        })
    }

    /// The gradient of all planes. `spread` makes the rows' gradient from one band of one plane of `dy`.
    pub(crate) fn fold_outputs(
        self,
        dy: &[f32],
        spread: impl Fn(usize, &Band, &[f32], &mut [f32]) + Sync,
    ) -> Vec<f32> {
        let (area, out_area, bands) = (self.input_area(), self.output_area(), self.bands());
        let at_once = bands[0].planes_at_once();
        in_tasks(dy.len() / out_area * area, rows_per_task(area) * area, |start, dx| {
            let mut rows = Scratch::new(at_once * bands[0].rows_len());
            for (first, dx) in (start / area..).step_by(at_once).zip(dx.chunks(at_once * area)) {
                let (count, dx) = (dx.len() / area, dx.filled(0.0));
                for band in &bands {
                    for (plane, rows) in
                        (first..first + count).zip(rows.chunks_exact_mut(band.rows_len()))
                    {
                        spread(plane, band, &dy[plane * out_area..][band.positions.clone()], rows);
                    }
                    band.fold(&rows, count, dx);
                }
            }
        })
    }
}

pub(crate) struct Band {
    pub(crate) positions: Range<usize>,
    /// From one unfolded row to the next. It leaves room for the last run's whole vector.
    pub(crate) pitch: usize,
    windows: Windows,
    runs: Vec<Run>,
}

/// Up to 16 elements that one tap sees at neighbouring positions.
#[derive(Clone, Copy)]
struct Run {
    in_plane: usize,
    in_rows: usize,
    len: usize,
}

impl Band {
    fn new(windows: Windows, positions: Range<usize>) -> Self {
        let Windows([down, across]) = windows;
        let (pitch, mut runs) = (pitch(positions.len() + LANES), Vec::new());
        let lines = positions.start / across.output..positions.end.div_ceil(across.output);
        for tap in 0..windows.taps() {
            let (tap_y, tap_x) = (tap / across.kernel, tap % across.kernel);
            let (ys, xs) = (down.inside(tap_y), across.inside(tap_x));
            // Each run writes a whole vector, with zeros at its end. Empty ones clear what is left.
            let mut written = tap * pitch;
            let mut clear_up_to = |runs: &mut Vec<Run>, end: usize| {
                let empty = |in_rows| Run { in_plane: 0, in_rows, len: 0 };
                runs.extend((written..end).step_by(LANES).map(empty));
                written = end + LANES;
            };
            for y in ys.start.max(lines.start)..ys.end.min(lines.end) {
                let line = y * across.output;
                let end = (line + xs.end).min(positions.end);
                for first in ((line + xs.start).max(positions.start)..end).step_by(LANES) {
                    let in_plane =
                        down.index(y, tap_y) * across.input + across.index(first - line, tap_x);
                    let in_rows = tap * pitch + first - positions.start;
                    clear_up_to(&mut runs, in_rows);
                    runs.push(Run { in_plane, in_rows, len: (end - first).min(LANES) });
                }
            }
            clear_up_to(&mut runs, tap * pitch + positions.len());
        }
        Self { positions, pitch, windows, runs }
    }

    /// How many elements the rows of one plane take.
    pub(crate) fn rows_len(&self) -> usize {
        self.windows.taps() * self.pitch
    }

    pub(crate) fn planes_at_once(&self) -> usize {
        UNFOLDED.div_ceil(self.rows_len())
    }

    /// Unfolds the first `count` of `planes` into `rows`.
    pub(crate) fn unfold(&self, planes: &[f32], count: usize, rows: &mut [f32]) {
        let rows = &mut rows[..count * self.rows_len()];
        vectorized!(|simd| match self.windows.0[1].stride {
            1 => self.copy_runs(
                simd,
                planes,
                rows,
                #[inline(always)]
                |from| simd.load(from)
            ),
            2 => self.copy_runs(
                simd,
                planes,
                rows,
                #[inline(always)]
                |from| simd.load_pairs(from)[0]
            ),
            step => self.copy_runs(
                simd,
                planes,
                rows,
                #[inline(always)]
                |from| load_every(simd, from, step)
            ),
        });
    }

    #[inline(always)]
    fn copy_runs<S: Simd>(
        &self,
        simd: S,
        planes: &[f32],
        rows: &mut [f32],
        load: impl Fn(&[f32]) -> Vector<S>,
    ) {
        let (area, rows_len) = (self.windows.input_area(), self.rows_len());
        // With many planes, a run's mask and bounds are worked out once for all of them.
        if rows.len() < 8 * rows_len {
            for (plane, rows) in planes.chunks_exact(area).zip(rows.chunks_exact_mut(rows_len)) {
                for run in &self.runs {
                    simd.first(run.len)
                        .keep(load(&plane[run.in_plane..]))
                        .store(&mut rows[run.in_rows..][..LANES]);
                }
            }
            return;
        }
        let planes = planes.chunks_exact(area);
        let count = rows.len() / rows_len;
        for &Run { in_plane, in_rows, len } in &self.runs {
            let (mask, mut rows) = (simd.first(len), &mut *rows);
            for plane in planes.clone().take(count) {
                let (first, rest) = rows.split_at_mut(rows_len);
                mask.keep(load(&plane[in_plane..])).store(&mut first[in_rows..][..LANES]);
                rows = rest;
            }
        }
    }

    /// Adds each element of `rows` to the place in `planes` that it would be unfolded from.
    pub(crate) fn fold(&self, rows: &[f32], count: usize, planes: &mut [f32]) {
        let (area, rows_len) = (self.windows.input_area(), self.rows_len());
        let step = self.windows.0[1].stride;
        vectorized!(|simd| {
            // Planes are the inner loop, since a load that overlaps the last store has to wait for it.
            for &Run { in_plane, in_rows, len } in self.runs.iter().filter(|run| run.len > 0) {
                let (mask, mut planes, mut rows) = (simd.first(len), &mut *planes, rows);
                for _ in 0..count {
                    let ((to, other_planes), (from, other_rows)) =
                        (planes.split_at_mut(area), rows.split_at(rows_len));
                    let (to, from) = (&mut to[in_plane..], &from[in_rows..][..LANES]);
                    if step == 1 {
                        mask.keep(simd.load(from)).add_to(to);
                    } else {
                        for (i, from) in from[..len].iter().enumerate() {
                            to[i * step] += from;
                        }
                    }
                    (planes, rows) = (other_planes, other_rows);
                }
            }
        });
    }
}

#[inline(always)]
fn load_every<S: Simd>(simd: S, values: &[f32], step: usize) -> Vector<S> {
    let mut lanes = [0.0; LANES];
    for (lane, value) in lanes.iter_mut().zip(values.iter().step_by(step)) {
        *lane = *value;
    }
    simd.vector(lanes)
}
