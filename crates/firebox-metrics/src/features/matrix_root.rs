//! The trace of `sqrt(AB)` for covariance matrices, without that root.
//!
//! With `A = FᵀF` and `B = GᵀG`, it is the sum of the singular values of `FGᵀ`. The factors have only
//! as many rows as their matrices have rank. So a singular covariance brings no eigenvalues that
//! should be 0, whose rounding errors a root would magnify.

use crate::linalg::{add_scaled, dot, dot_products};
use crate::rows::Rows;

/// Both matrices have `size` rows, and are symmetric and positive semi-definite.
pub(super) fn trace_of_root(a: &[f64], b: &[f64], size: usize) -> f64 {
    let mut factors = [cholesky(a, size), cholesky(b, size)];
    factors.sort_by_key(Rows::len);
    let mut product = dot_products(&factors[0], &factors[1]);
    drop(factors);
    let scale = product.values().iter().fold(0.0, |largest, value| value.abs().max(largest));
    if scale == 0.0 {
        return 0.0;
    }
    product.iter_mut().flatten().for_each(|value| *value /= scale);
    let bands = Tridiagonal::similar_to(dot_products(&product, &product));
    scale * bands.eigenvalues().map(f64::sqrt).sum::<f64>()
}

/// The rows of `F` with `FᵀF = matrix`. Each is for the feature that the former ones explain least,
/// until all that is left of any variance is rounding.
fn cholesky(matrix: &[f64], size: usize) -> Rows {
    let variances = Vec::from_iter(matrix.iter().copied().step_by(size + 1));
    let (mut factor, mut unexplained) = (Rows::default(), variances.clone());
    loop {
        let shares = unexplained.iter().zip(&variances).map(|(left, all)| left / all).enumerate();
        let open = shares.filter(|&(_, share)| share > 4.0 * size as f64 * f64::EPSILON);
        let Some((pivot, _)) = open.max_by(|a, b| a.1.total_cmp(&b.1)) else { return factor };
        let mut row = matrix[pivot * size..][..size].to_vec();
        factor.iter().for_each(|former| add_scaled(&mut row, -former[pivot], former));
        let deviation = unexplained[pivot].sqrt();
        for (value, unexplained) in row.iter_mut().zip(&mut unexplained) {
            *value /= deviation;
            *unexplained -= *value * *value;
        }
        unexplained[pivot] = 0.0;
        factor.push(&row);
    }
}

/// A symmetric matrix: each entry of the diagonal, with the square of the entry between it and the
/// one before.
struct Tridiagonal(Vec<(f64, f64)>);

impl Tridiagonal {
    /// Householder's reduction, from the last row up. It keeps only the lower triangle up to date.
    fn similar_to(matrix: Rows) -> Self {
        let mut lower =
            Vec::from_iter((1..).zip(matrix.iter()).map(|(len, row)| row[..len].to_vec()));
        drop(matrix);
        let (mut bands, mut coupling) = (Vec::new(), 0.0);
        while let Some(mut row) = lower.pop() {
            bands.extend(row.pop().map(|diagonal| (diagonal, coupling)));
            coupling = dot(&row, &row);
            if coupling.is_normal() {
                reflect(&mut lower, row, coupling.sqrt());
            }
        }
        Self(bands)
    }

    /// By bisection, which cannot fail to converge. None may be negative.
    fn eigenvalues(&self) -> impl Iterator<Item = f64> {
        let trace: f64 = self.0.iter().map(|&(diagonal, _)| diagonal).sum();
        (0..self.0.len()).map(move |index| {
            let (mut low, mut high) = (0.0f64, 2.0 * trace);
            for _ in 0..72 {
                let middle = low.midpoint(high);
                *(if self.count_below(middle) > index { &mut high } else { &mut low }) = middle;
            }
            low
        })
    }

    /// As many eigenvalues are below `x` as the matrix minus `x` has negative pivots.
    fn count_below(&self, x: f64) -> usize {
        let pivots = self.0.iter().scan(1.0, |pivot: &mut f64, &(diagonal, coupling)| {
            let divisor = if *pivot == 0.0 { f64::MIN_POSITIVE } else { *pivot };
            *pivot = diagonal - x - coupling / divisor;
            Some(*pivot)
        });
        pivots.filter(|&pivot| pivot < 0.0).count()
    }
}

/// Applies to both sides of a matrix the reflection that turns `v`, whose length is `norm`, onto the
/// last axis.
fn reflect(lower: &mut [Vec<f64>], mut v: Vec<f64>, norm: f64) {
    let Some(last) = v.last_mut() else { return };
    *last += norm.copysign(*last);
    // With `vᵀv = 2`, the reflection is `I - vvᵀ`.
    let length = (norm * last.abs()).sqrt();
    v.iter_mut().for_each(|value| *value /= length);
    let mut w = vec![0.0; v.len()];
    for (index, row) in lower.iter().enumerate() {
        add_scaled(&mut w, v[index], &row[..index]);
        w[index] += dot(row, &v[..=index]);
    }
    let half = dot(&v, &w) / 2.0;
    add_scaled(&mut w, -half, &v);
    for (index, row) in lower.iter_mut().enumerate() {
        add_scaled(row, -v[index], &w);
        add_scaled(row, -w[index], &v);
    }
}
