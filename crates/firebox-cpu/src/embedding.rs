//! Looking up rows of a table.

use crate::machine::output::in_tasks;
use crate::machine::simd::vectorized;
use crate::machine::threads::rows_per_task;
use crate::reduce;

/// The rows `indices` of a table of `width` columns.
pub fn forward(table: &[f32], width: usize, indices: &[usize]) -> Vec<f32> {
    in_tasks(indices.len() * width, rows_per_task(width) * width, |start, y| {
        for (y, index) in y.chunks(width).zip(&indices[start / width..]) {
            y.copy_of(&table[index * width..][..width]);
        }
    })
}

/// The gradient of a table of `[rows, width]`.
pub fn backward([rows, width]: [usize; 2], indices: &[usize], dy: &[f32]) -> Vec<f32> {
    let mut uses = Vec::from_iter(indices.iter().copied().zip(0..));
    uses.sort_unstable();
    in_tasks(rows * width, rows_per_task(width) * width, |start, gradient| {
        let (first, gradient) = (start / width, gradient.filled(0.0));
        let from = |row| uses.partition_point(|&(index, _)| index < row);
        let uses = &uses[from(first)..from(first + gradient.len() / width)];
        vectorized!(|simd| {
            for &(index, place) in uses {
                let row = &mut gradient[(index - first) * width..][..width];
                reduce::accumulate(simd, row, &dy[place * width..][..width]);
            }
        });
    })
}
