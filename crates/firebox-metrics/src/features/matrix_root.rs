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
    scale * bands.eigenvalues().into_iter().map(f64::sqrt).sum::<f64>()
}

/// The rows of `F` with `FᵀF = matrix`. Each is for the feature that the former ones explain least,
/// until all that is left of any variance is rounding.
fn cholesky(matrix: &[f64], size: usize) -> Rows {
    let variances = Vec::from_iter(matrix.iter().copied().step_by(size + 1));
    let mut unexplained = variances.clone();
    // A feature's column of `F` ends at its own row, below which it is 0.
    let (mut columns, mut open) = (vec![Vec::new(); size], Vec::from_iter(0..size));
    loop {
        let shares = open.iter().map(|&at| unexplained[at] / variances[at]).enumerate();
        let real = shares.filter(|&(_, share)| share > 4.0 * size as f64 * f64::EPSILON);
        let Some((place, _)) = real.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        let pivot = open.remove(place);
        let deviation = unexplained[pivot].sqrt();
        for &feature in &open {
            let explained = dot(&columns[pivot], &columns[feature]);
            let entry = (matrix[pivot * size + feature] - explained) / deviation;
            unexplained[feature] -= entry * entry;
            columns[feature].push(entry);
        }
        columns[pivot].push(deviation);
    }
    let row = |index| columns.iter().map(move |column| column.get(index).copied().unwrap_or(0.0));
    Rows::new(size, (0..size - open.len()).flat_map(row).collect())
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
    fn eigenvalues(&self) -> Vec<f64> {
        let mut step: f64 = self.0.iter().map(|&(diagonal, _)| diagonal).sum();
        let mut lower_bounds = vec![0.0; self.0.len()];
        for _ in 0..72 {
            let trials = Vec::from_iter(lower_bounds.iter().map(|bound| bound + step));
            for (index, below) in self.count_below(&trials).into_iter().enumerate() {
                if below <= index {
                    lower_bounds[index] = trials[index];
                }
            }
            step /= 2.0;
        }
        lower_bounds
    }

    /// As many eigenvalues are below `x` as the matrix minus `x` has negative pivots. Counting for
    /// many at once lets the divisions overlap.
    fn count_below(&self, xs: &[f64]) -> Vec<usize> {
        let (mut pivots, mut counts) = (vec![1.0; xs.len()], vec![0; xs.len()]);
        for &(diagonal, coupling) in &self.0 {
            for ((pivot, count), x) in pivots.iter_mut().zip(&mut counts).zip(xs) {
                let divisor = if *pivot == 0.0 { f64::MIN_POSITIVE } else { *pivot };
                *pivot = diagonal - x - coupling / divisor;
                *count += usize::from(*pivot < 0.0);
            }
        }
        counts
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
