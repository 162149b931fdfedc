//! The little linear algebra that metrics need. A library for it would take longer to build than all
//! of firebox, so only the matrix product comes from one.

use crate::rows::Rows;

/// Loops over all pairs take this many rows at a time, which stay in the processor's cache.
pub(crate) const TILE: usize = 32;

pub(crate) fn dot(x: &[f64], y: &[f64]) -> f64 {
    sum_in_lanes(x, y, |x, y| x * y)
}

/// From the differences, which unlike `|x|² + |y|² - 2xy` hold for points far from the origin.
pub(crate) fn squared_distance(x: &[f64], y: &[f64]) -> f64 {
    sum_in_lanes(x, y, |x, y| (x - y) * (x - y))
}

/// Several running sums let the compiler use vector instructions.
fn sum_in_lanes(x: &[f64], y: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((x_blocks, x_rest), (y_blocks, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (x, y) in x_blocks.iter().zip(y_blocks) {
        for lane in 0..8 {
            lanes[lane] += term(x[lane], y[lane]);
        }
    }
    let rest: f64 = x_rest.iter().zip(y_rest).map(|(&x, &y)| term(x, y)).sum();
    lanes.iter().sum::<f64>() + rest
}

/// Adds `factor * x` to `sum`.
pub(crate) fn add_scaled(sum: &mut [f64], factor: f64, x: &[f64]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += factor * x);
}

/// The mean of vectors. It is summed relative to the first, so that of equal vectors is exact.
pub(crate) fn centroid<'a>(vectors: impl ExactSizeIterator<Item = &'a [f64]> + Clone) -> Vec<f64> {
    let (first, count) = (vectors.clone().next().unwrap_or_default(), vectors.len() as f64);
    let mut sums = vec![0.0; first.len()];
    for vector in vectors {
        for ((sum, value), first) in sums.iter_mut().zip(vector).zip(first) {
            *sum += value - first;
        }
    }
    sums.iter().zip(first).map(|(sum, first)| first + sum / count).collect()
}

/// Visits each pair of indices `i < j` below `count`, tile by tile.
pub(crate) fn each_pair(count: usize, mut visit: impl FnMut(usize, usize)) {
    for start in (0..count).step_by(TILE) {
        for j in start..count {
            (start..j.min(start + TILE)).for_each(|i| visit(i, j));
        }
    }
}

/// Adds the outer product of each row with itself to a square matrix, which may be empty at first.
pub(crate) fn add_outer_products(sum: &mut Vec<f64>, rows: &Rows) {
    sum.resize(rows.width() * rows.width(), 0.0);
    add_product(sum, View::of(rows).transposed(), View::of(rows));
}

/// The dot product of each row on the left with each on the right.
pub(crate) fn dot_products(left: &Rows, right: &Rows) -> Rows {
    let mut products = vec![0.0; left.len() * right.len()];
    if !products.is_empty() {
        add_product(&mut products, View::of(left), View::of(right).transposed());
    }
    Rows::new(right.len(), products)
}

/// A matrix whose shape and strides never reach past its values.
#[derive(Clone, Copy)]
struct View<'a> {
    values: &'a [f64],
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a> View<'a> {
    fn of(rows: &'a Rows) -> Self {
        let shape = [rows.len(), rows.width()];
        Self { values: rows.values(), shape, strides: [rows.width() as isize, 1] }
    }

    fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

fn add_product(sum: &mut [f64], left: View<'_>, right: View<'_>) {
    let ([rows, depth], [right_depth, columns]) = (left.shape, right.shape);
    assert!(depth == right_depth && sum.len() == rows * columns, "the callers size the matrices");
    let ([left_down, left_across], [right_down, right_across]) = (left.strides, right.strides);
    #[allow(unsafe_code, reason = "matrixmultiply takes only pointers")]
    // SAFETY: each view lies within its values, and `sum` was just found to have the product's size.
    // It is borrowed mutably, so it overlaps neither.
    unsafe {
        #[rustfmt::skip]
        matrixmultiply::dgemm(
            rows, depth, columns,
            1.0, left.values.as_ptr(), left_down, left_across,
            right.values.as_ptr(), right_down, right_across,
            1.0, sum.as_mut_ptr(), columns as isize, 1,
        );
    }
}
