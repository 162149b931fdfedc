//! Sums and maxima of rows, in a fixed order.

use crate::machine::simd::Simd;
use crate::machine::vector::{LANES, Lanes, Span, Vector, for_vectors};

/// The sum of `term` over the vectors of a row of `len` elements.
#[inline(always)]
pub(crate) fn sum_of<S: Simd>(simd: S, len: usize, mut term: impl FnMut(Span) -> Vector<S>) -> f32 {
    let mut sums = simd.splat(0.0);
    for_vectors(
        len,
        #[inline(always)]
        |at| {
            sums =
                sums + if at.len == LANES { term(at) } else { simd.first(at.len).keep(term(at)) };
        },
    );
    sums.sum()
}

#[inline(always)]
pub(crate) fn sum(simd: impl Simd, row: &[f32]) -> f32 {
    sum_of(
        simd,
        row.len(),
        #[inline(always)]
        |at| simd.load(&row[at]),
    )
}

#[inline(always)]
pub(crate) fn dot(simd: impl Simd, a: &[f32], b: &[f32]) -> f32 {
    sum_of(
        simd,
        a.len(),
        #[inline(always)]
        |at| simd.load(&a[at]) * simd.load(&b[at]),
    )
}

/// The sum of the squared distances from `centre`.
#[inline(always)]
pub(crate) fn spread(simd: impl Simd, row: &[f32], centre: f32) -> f32 {
    sum_of(
        simd,
        row.len(),
        #[inline(always)]
        |at| {
            let distance = simd.load(&row[at]) - centre;
            distance * distance
        },
    )
}

/// The largest element that is not NaN.
#[inline(always)]
pub(crate) fn max(simd: impl Simd, row: &[f32]) -> f32 {
    let mut largest = simd.splat(f32::NEG_INFINITY);
    for_vectors(
        row.len(),
        #[inline(always)]
        |at| {
            largest = largest.max(simd.load_or(&row[at], f32::NEG_INFINITY));
        },
    );
    largest.largest()
}

/// Adds `row` to `sums`, element by element.
#[inline(always)]
pub(crate) fn accumulate(simd: impl Simd, sums: &mut [f32], row: &[f32]) {
    for_vectors(
        sums.len(),
        #[inline(always)]
        |at| {
            simd.load(&row[at]).add_to(&mut sums[at]);
        },
    );
}

/// Adds up the partial sums of tasks, in their order.
pub(crate) fn total(partial: impl IntoIterator<Item = Vec<f32>>) -> Vec<f32> {
    let add = |mut sums: Vec<f32>, more: Vec<f32>| {
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        sums
    };
    partial.into_iter().reduce(add).unwrap_or_default()
}
