//! The softmax of rows. A row with a NaN, or without a finite maximum, is all NaN.

use crate::machine::output::in_tasks;
use crate::machine::simd::{Simd, vectorized};
use crate::machine::threads::rows_per_task;
use crate::machine::vector::{Lanes, for_vectors};
use crate::reduce;

/// The softmax of each row of `width`.
pub fn forward(x: &[f32], width: usize) -> Vec<f32> {
    in_tasks(x.len(), rows_per_task(width) * width, |start, y| {
        let x = &x[start..][..y.len()];
        let y = y.copy_of(x);
        vectorized!(|simd| {
            for row in y.chunks_exact_mut(width) {
                in_place(simd, row, reduce::max(simd, row));
            }
        });
    })
}

/// The gradient of the input, from the output `y`.
pub fn backward(y: &[f32], dy: &[f32], width: usize) -> Vec<f32> {
    in_tasks(y.len(), rows_per_task(width) * width, |start, dx| {
        let rows = y[start..].chunks_exact(width).zip(dy[start..].chunks_exact(width));
        vectorized!(|simd| {
            for (dx, (y, dy)) in dx.chunks(width).zip(rows) {
                let mean = reduce::dot(simd, y, dy);
                dx.write(
                    #[inline(always)]
                    |at| (simd.load(&dy[at]) - mean) * simd.load(&y[at]),
                );
            }
        });
    })
}

#[inline(always)]
pub(crate) fn in_place(simd: impl Simd, row: &mut [f32], max: f32) {
    let sum = reduce::sum_of(
        simd,
        row.len(),
        #[inline(always)]
        |at| {
            let power = (simd.load(&row[at]) - max).exp();
            power.store(&mut row[at]);
            power
        },
    );
    let share = sum.recip();
    for_vectors(
        row.len(),
        #[inline(always)]
        |at| {
            (simd.load(&row[at]) * share).store(&mut row[at]);
        },
    );
}
