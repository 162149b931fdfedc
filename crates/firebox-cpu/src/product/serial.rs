//! The product `A B` on one thread.
//!
//! A block of `B` is copied to aligned rows that stay in the second-level cache. A strip of a few rows
//! of `A` then passes along it, and each tile of the result is summed in registers. An element is
//! summed in order, in runs of [`DEPTH`] terms, whatever the tile's shape. So neither the instruction
//! set nor the way that a product is divided changes a bit.

use super::matrix::Matrix;
use crate::machine::output::Part;
use crate::machine::scratch::Scratch;
use crate::machine::simd::{Simd, enter, vectorized};
use crate::machine::vector::{LANES, Lanes, Vector, blocks, for_vectors};

/// The most rows and columns of a block of `B`.
pub(crate) const DEPTH: usize = 256;
pub(crate) const WIDTH: usize = 240;

/// How many rows of a transposed `A` are rearranged at once. It is a multiple of every strip's height.
const HEIGHT: usize = 96;

/// What is added to a product.
#[derive(Clone, Copy)]
pub(crate) enum Bias<'a> {
    None,
    ByRow(&'a [f32]),
    ByColumn(&'a [f32]),
}

/// `count` rows of `values`, for a product to overwrite.
pub(crate) fn rows_over(
    values: &mut [f32],
    [count, width]: [usize; 2],
    pitch: usize,
) -> Vec<Part<'_>> {
    values.chunks_mut(pitch).take(count).map(|row| Part::over(&mut row[..width])).collect()
}

/// Adds `a b` to the rows of `c`, which start as zeros.
pub(crate) fn multiply(c: &mut [Part<'_>], a: Matrix<'_>, b: Matrix<'_>) {
    multiply_with(c, a, b, Bias::None);
}

/// Like [`multiply`], with a bias.
pub(crate) fn multiply_with(c: &mut [Part<'_>], a: Matrix<'_>, b: Matrix<'_>, bias: Bias<'_>) {
    let is_ready = is_ready(b);
    let mut copy = Scratch::new(if is_ready { 0 } else { b.rows.min(DEPTH) * WIDTH });
    let mut strips = Scratch::new(if a.is_transposed { HEIGHT * DEPTH } else { 0 });
    for columns in blocks(b.columns, if is_ready { b.columns } else { WIDTH }) {
        for terms in blocks(b.rows, DEPTH) {
            let bias = if terms.start == 0 { bias } else { Bias::None };
            let (a, b) = (a.columns(terms.clone()), b.rows(terms).columns(columns.clone()));
            let b = if is_ready { Panels::in_place(b) } else { Panels::copied(b, &mut copy) };
            let block = Block { b, first_row: 0, first_column: columns.start, bias };
            vectorized!(|simd| block.multiply(simd, c, a, &mut strips));
        }
    }
}

/// A block of `B`, in panels as wide as the widest tile.
#[derive(Clone, Copy)]
struct Panels<'a> {
    values: &'a [f32],
    depth: usize,
    columns: usize,
    width: usize,
    /// From one row of a panel to the next.
    pitch: usize,
    /// From one panel to the next.
    step: usize,
}

impl<'a> Panels<'a> {
    fn in_place(b: Matrix<'a>) -> Self {
        // A tile of one vector leaves half of the multipliers idle, so four vectors are split 2 + 2.
        let width = if matches!(b.columns.div_ceil(LANES), 2 | 4) { 2 * LANES } else { 3 * LANES };
        Self {
            values: b.values,
            depth: b.rows,
            columns: b.columns,
            width,
            pitch: b.pitch,
            step: width,
        }
    }

    fn copied(b: Matrix<'a>, to: &'a mut [f32]) -> Self {
        let shape = Self::in_place(b);
        let pitch = shape.width.min(b.columns.next_multiple_of(LANES));
        let step = b.rows * pitch;
        if b.is_transposed {
            for (columns, panel) in blocks(b.columns, shape.width).zip(to.chunks_exact_mut(step)) {
                b.columns(columns).copy_to(panel, pitch);
            }
        } else {
            // Whole rows are read, since memory is slow to give short pieces.
            vectorized!(|simd| {
                for index in 0..b.rows {
                    b.prefetch_after(simd, index);
                    let (mut row, mut at) = (b.line(index), index * pitch);
                    while !row.is_empty() {
                        let (piece, rest) = row.split_at(row.len().min(pitch));
                        let to = &mut to[at..][..pitch];
                        for_vectors(
                            piece.len(),
                            #[inline(always)]
                            |at| simd.load(&piece[at]).store(&mut to[at.whole()]),
                        );
                        (row, at) = (rest, at + step);
                    }
                }
            });
        }
        Self { values: to, pitch, step, ..shape }
    }
}

/// Whether `b` is already aligned and padded as a copy would be, so that it can be read in place.
fn is_ready(b: Matrix<'_>) -> bool {
    !b.is_transposed
        && b.values.as_ptr().addr().is_multiple_of(size_of::<[f32; LANES]>())
        && b.pitch.is_multiple_of(LANES)
        && b.pitch <= 2 * WIDTH
        && b.values.len() >= (b.rows - 1) * b.pitch + b.columns.next_multiple_of(LANES)
}

#[derive(Clone, Copy)]
struct Block<'a> {
    b: Panels<'a>,
    /// Where in the result the block, or the strip at hand, belongs.
    first_row: usize,
    first_column: usize,
    bias: Bias<'a>,
}

/// `R` rows of `A`.
trait Strip<const R: usize>: Copy {
    /// The same with `depth` columns, after which [`at`](Self::at) needs no check of bounds.
    fn limited_to(self, depth: usize) -> Self;
    fn at(&self, row: usize, column: usize) -> f32;
}

impl<const R: usize> Strip<R> for [&[f32]; R] {
    #[inline(always)]
    fn limited_to(mut self, depth: usize) -> Self {
        for row in &mut self {
            *row = &row[..depth];
        }
        self
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f32 {
        self[row][column]
    }
}

impl<const R: usize> Strip<R> for &[[f32; R]] {
    #[inline(always)]
    fn limited_to(self, depth: usize) -> Self {
        &self[..depth]
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f32 {
        self[column][row]
    }
}

impl Block<'_> {
    #[inline(always)]
    fn multiply<S: Simd>(self, simd: S, c: &mut [Part<'_>], a: Matrix<'_>, strips: &mut [f32]) {
        match S::REGISTERS {
            32.. => self.in_strips::<S, 8>(simd, c, a, strips),
            8.. => self.in_strips::<S, 6>(simd, c, a, strips),
            _ => self.in_strips::<S, 4>(simd, c, a, strips),
        }
    }

    #[inline(always)]
    fn in_strips<S: Simd, const R: usize>(
        self,
        simd: S,
        c: &mut [Part<'_>],
        a: Matrix<'_>,
        strips: &mut [f32],
    ) {
        if !a.is_transposed {
            for (index, c) in c.chunks_mut(R).enumerate() {
                // The last strip repeats a row, whose sums are dropped.
                let mut rows = [&[][..]; R];
                for (i, row) in rows.iter_mut().enumerate() {
                    *row = a.line(index * R + i.min(c.len() - 1));
                }
                Self { first_row: index * R, ..self }.strip(simd, c, rows);
            }
            return;
        }
        let strips = strips.as_chunks_mut::<R>().0;
        for (rows, c) in blocks(a.rows, HEIGHT).zip(c.chunks_mut(HEIGHT)) {
            let (first, a) = (rows.start, a.rows(rows));
            for column in 0..a.columns {
                a.prefetch_after(simd, column);
                let (whole, rest) = a.line(column).as_chunks::<R>();
                for (index, &piece) in whole.iter().enumerate() {
                    strips[index * a.columns + column] = piece;
                }
                if !rest.is_empty() {
                    strips[whole.len() * a.columns + column] =
                        std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0.0));
                }
            }
            for (index, (c, strip)) in
                c.chunks_mut(R).zip(strips.chunks_exact(a.columns)).enumerate()
            {
                Self { first_row: first + index * R, ..self }.strip(simd, c, strip);
            }
        }
    }

    #[inline(always)]
    fn strip<S: Simd, const R: usize>(self, simd: S, c: &mut [Part<'_>], a: impl Strip<R>) {
        let Panels { values, columns, width, step, .. } = self.b;
        let (mut panel, mut first) = (0, 0);
        while first < columns {
            let (b, end) = (&values[panel..], columns.min(first + width));
            match (end - first).div_ceil(LANES) {
                3 if S::REGISTERS >= 32 => self.tile::<S, R, 3>(simd, c, a, b, first),
                2 if S::REGISTERS >= 32 => self.tile::<S, R, 2>(simd, c, a, b, first),
                vectors => {
                    for at in (0..vectors).map(|index| index * LANES) {
                        self.tile::<S, R, 1>(simd, c, a, &b[at..], first + at);
                    }
                }
            }
            (panel, first) = (panel + step, end);
        }
    }

    /// Computes `R` rows of `V` vectors, from the block's column `at` on, where `b` begins.
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const V: usize>(
        self,
        simd: S,
        c: &mut [Part<'_>],
        a: impl Strip<R>,
        b: &[f32],
        at: usize,
    ) {
        let (start, width) = (self.first_column + at, (self.b.columns - at).min(V * LANES));
        for c in c.iter() {
            for v in 0..V {
                simd.prefetch(c.address().wrapping_add(start + v * LANES + LANES - 1));
            }
        }
        let mut sums = sum_tile::<S, R, V>(simd, a, b, self.b.depth, self.b.pitch);
        match self.bias {
            Bias::None => {}
            Bias::ByRow(bias) => {
                for (sums, &bias) in sums.iter_mut().zip(&bias[self.first_row..]) {
                    for sum in sums {
                        *sum = *sum + bias;
                    }
                }
            }
            Bias::ByColumn(bias) => {
                for v in 0..V {
                    let bias = simd.load(&bias[start + v * LANES..]);
                    for sums in &mut sums {
                        sums[v] = sums[v] + bias;
                    }
                }
            }
        }
        // Twice, so that a whole tile needs no masks.
        if width == V * LANES {
            for (c, sums) in c.iter_mut().zip(&sums) {
                c.add(start, V * LANES, sums);
            }
        } else {
            for (c, sums) in c.iter_mut().zip(&sums) {
                c.add(start, width, sums);
            }
        }
    }
}

/// The innermost loop. It is a function of its own so that it has all registers to itself.
#[inline(never)]
fn sum_tile<S: Simd, const R: usize, const V: usize>(
    simd: S,
    a: impl Strip<R>,
    b: &[f32],
    depth: usize,
    pitch: usize,
) -> [[Vector<S>; V]; R] {
    enter(
        simd,
        #[inline(always)]
        move || {
            let (a, mut sums) = (a.limited_to(depth), [[simd.splat(0.0); V]; R]);
            // The last row may end before the next would begin.
            let (rows, last) = b.split_at((depth - 1) * pitch);
            for (term, row) in (0..depth - 1).zip(rows.chunks_exact(pitch)) {
                add_term(simd, &mut sums, a, term, row);
            }
            add_term(simd, &mut sums, a, depth - 1, last);
            sums
        },
    )
}

/// Adds the products of one column of `a` with one row of `B`.
#[inline(always)]
fn add_term<S: Simd, const R: usize, const V: usize>(
    simd: S,
    sums: &mut [[Vector<S>; V]; R],
    a: impl Strip<R>,
    column: usize,
    b: &[f32],
) {
    let b = &b[..V * LANES];
    let mut terms = [simd.splat(0.0); V];
    for (v, term) in terms.iter_mut().enumerate() {
        *term = simd.load(&b[v * LANES..]);
    }
    for (row, sums) in sums.iter_mut().enumerate() {
        let factor = simd.splat(a.at(row, column));
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum = term.mul_add(factor, *sum);
        }
    }
}
