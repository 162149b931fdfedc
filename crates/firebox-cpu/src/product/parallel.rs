//! The product `A B` on all threads, each of which computes rectangles of the result.

use super::matrix::Matrix;
use super::serial::{Bias, WIDTH, multiply_with};
use crate::machine::output::output;
use crate::machine::threads;
use crate::machine::vector::{LANES, blocks};

/// The fewest multiplications that are worth a task.
const LEAST_WORK: usize = 1 << 18;

/// With more rows, a rectangle would not stay in the cache between two blocks of terms.
const MOST_ROWS: usize = 512;

/// `a b`, with `bias` added to each row.
pub(crate) fn product(a: Matrix<'_>, b: Matrix<'_>, bias: Option<&[f32]>) -> Vec<f32> {
    let [height, width] = rectangle(a.rows, b.columns, a.columns);
    output(a.rows * b.columns, |mut all| {
        let mut tasks = Vec::new();
        for rows in blocks(a.rows, height) {
            let first = tasks.len();
            let task = |columns| (rows.clone(), columns, Vec::with_capacity(rows.len()));
            tasks.extend(blocks(b.columns, width).map(task));
            for _ in rows {
                for (_, columns, parts) in &mut tasks[first..] {
                    parts.push(all.take(columns.len()));
                }
            }
        }
        threads::for_each(tasks.into_iter(), |(rows, columns, mut c)| {
            let bias = bias.map_or(Bias::None, |bias| Bias::ByColumn(&bias[columns.clone()]));
            multiply_with(&mut c, a.rows(rows), b.columns(columns), bias);
        });
    })
}

/// The size of a task's rectangle: as large as the cache allows, with as many for each thread.
fn rectangle(rows: usize, columns: usize, terms: usize) -> [usize; 2] {
    let threads = threads::count().min(rows * columns * terms / LEAST_WORK).max(1);
    let [mut down, mut across] = [rows.div_ceil(MOST_ROWS), columns.div_ceil(WIDTH)];
    while down * across < 8 * threads && !(down * across).is_multiple_of(threads) {
        // Each task copies its columns of `B`, which costs more than reading its rows of `A`.
        if rows / down > columns / across { down += 1 } else { across += 1 }
    }
    [rows.div_ceil(down).next_multiple_of(8), columns.div_ceil(across).next_multiple_of(LANES)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Small whole numbers, whose products and sums are exact.
    fn values(len: usize, step: usize) -> Vec<f32> {
        (0..len).map(|i| (i * step % 13) as f32 - 6.0).collect()
    }

    fn view(values: &[f32], [rows, columns]: [usize; 2], is_transposed: bool) -> Matrix<'_> {
        if is_transposed { Matrix::new(values, rows).t() } else { Matrix::new(values, columns) }
    }

    fn at(matrix: Matrix<'_>, row: usize, column: usize) -> f32 {
        if matrix.is_transposed { matrix.line(column)[row] } else { matrix.line(row)[column] }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: proptest::test_runner::RngSeed::Fixed(0),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_shape_and_layout_gives_the_sum_of_its_terms(
            sizes in [size(), size(), size()],
            [transpose_a, transpose_b, has_bias] in any::<[bool; 3]>(),
        ) {
            let [m, k, n] = sizes;
            let (a, b, bias) = (values(m * k, 5), values(k * n, 7), values(n, 3));
            let (a, b) = (view(&a, [m, k], transpose_a), view(&b, [k, n], transpose_b));
            let element = |i: usize| {
                let sum: f32 = (0..k).map(|term| at(a, i / n, term) * at(b, term, i % n)).sum();
                sum + if has_bias { bias[i % n] } else { 0.0 }
            };
            let expected = Vec::from_iter((0..m * n).map(element));
            prop_assert_eq!(product(a, b, has_bias.then_some(&bias)), expected);
        }
    }

    fn size() -> impl Strategy<Value = usize> {
        prop_oneof![3 => 1..20_usize, 2 => 20..130_usize, 1 => 230..560_usize]
    }
}
