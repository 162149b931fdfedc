//! `y = x W + b`, for rows `x`.

use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::product::product;
use crate::{Matrix, reduce};

/// The rows of `y`.
pub fn forward(x: &[f32], weight: Matrix<'_>, bias: Option<&[f32]>) -> Vec<f32> {
    product(Matrix::new(x, weight.rows), weight, bias)
}

/// The gradient of `x`.
pub fn input_gradient(weight: Matrix<'_>, dy: &[f32]) -> Vec<f32> {
    product(Matrix::new(dy, weight.columns), weight.t(), None)
}

/// The gradient of `W`, row by row.
pub fn weight_gradient(x: Matrix<'_>, dy: Matrix<'_>) -> Vec<f32> {
    product(x.t(), dy, None)
}

/// The gradient of `b`, which has `width` elements.
pub fn bias_gradient(dy: &[f32], width: usize) -> Vec<f32> {
    reduce::total(threads::map(dy.chunks(rows_per_task(width).max(64) * width), |rows| {
        let mut sums = vec![0.0; width];
        vectorized!(|simd| {
            for row in rows.chunks_exact(width) {
                reduce::accumulate(simd, &mut sums, row);
            }
        });
        sums
    }))
}
