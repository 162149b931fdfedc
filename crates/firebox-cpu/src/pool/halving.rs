//! The usual max pool, of 2 x 2 windows side by side, straight from two rows of the input.
//!
//! A maximum's place is 0 or 1 in the upper row, and 2 or 3 in the lower one.

use crate::Windows;
use crate::machine::output::Part;
use crate::machine::simd::vectorized;
use crate::machine::vector::{LANES, Lanes, for_vectors};

pub(super) fn fits(Windows(axes): Windows) -> bool {
    axes.iter()
        .all(|a| (a.kernel, a.stride, a.dilation, a.padding, a.output) == (2, 2, 1, 0, a.input / 2))
}

pub(super) fn forward(windows: Windows, x: &[f32], mut y: Part<'_>, mut places: Part<'_>) {
    let Windows([down, across]) = windows;
    vectorized!(|simd| {
        let mut written = 0;
        for plane in 0..y.len() / windows.output_area() {
            for line in 0..down.output {
                let upper = &x[(plane * down.input + 2 * line) * across.input..];
                for_vectors(
                    across.output,
                    #[inline(always)]
                    |at| {
                        let [mut best, second] = simd.load_pairs(&upper[2 * at.start..]);
                        let [third, fourth] =
                            simd.load_pairs(&upper[2 * at.start + across.input..]);
                        let mut place = simd.splat(0.0);
                        for (value, candidate) in [(second, 1.0), (third, 2.0), (fourth, 3.0)] {
                            let wins = best.less_than(value) | value.is_nan();
                            (best, place) = (
                                wins.select(value, best),
                                wins.select(simd.splat(candidate), place),
                            );
                        }
                        y.add(written, at.len, &[best]);
                        places.add(written, at.len, &[place]);
                        written += at.len;
                    },
                );
            }
        }
    });
}

pub(super) fn backward(windows: Windows, dy: &[f32], places: &[f32], dx: Part<'_>) {
    let Windows([down, across]) = windows;
    vectorized!(|simd| {
        let mut first = 0;
        // An odd last row or column is in no window, and is left zero.
        for mut plane in dx.chunks(windows.input_area()) {
            for _ in 0..down.output {
                let (dy, places) =
                    (&dy[first..][..across.output], &places[first..][..across.output]);
                for left in [0.0, 2.0] {
                    let mut row = plane.take(across.input);
                    for_vectors(
                        across.output,
                        #[inline(always)]
                        |at| {
                            let (dy, place) = (simd.load(&dy[at]), simd.load(&places[at]));
                            let [low, high] = simd.interleave(
                                place.equals(left).keep(dy),
                                place.equals(left + 1.0).keep(dy),
                            );
                            match 2 * at.len {
                                len @ ..=LANES => row.add(2 * at.start, len, &[low]),
                                len => row.add(2 * at.start, len, &[low, high]),
                            }
                        },
                    );
                }
                first += across.output;
            }
        }
    });
}
