use std::ops::Range;

use crate::machine::simd::{Simd, Square, vectorized};
use crate::machine::vector::{LANES, Lanes, for_vectors};

/// A view of a matrix that lies row by row, or column by column.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub(super) values: &'a [f32],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// From one row to the next or, if it is transposed, from one column to the next.
    pub(super) pitch: usize,
    pub(super) is_transposed: bool,
}

impl<'a> Matrix<'a> {
    /// All of `values`, in rows of `columns`.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self::with_pitch(values, [values.len() / columns, columns], columns)
    }

    pub(crate) fn with_pitch(values: &'a [f32], [rows, columns]: [usize; 2], pitch: usize) -> Self {
        Self { values, rows, columns, pitch, is_transposed: false }
    }

    /// The transpose, without a copy.
    #[must_use]
    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, is_transposed: !self.is_transposed, ..self }
    }

    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        let start = rows.start * if self.is_transposed { 1 } else { self.pitch };
        Self { values: &self.values[start..], rows: rows.len(), ..self }
    }

    pub(crate) fn columns(self, columns: Range<usize>) -> Self {
        self.t().rows(columns).t()
    }

    /// A row, or a column if the matrix is transposed.
    #[inline(always)]
    pub(crate) fn line(&self, index: usize) -> &'a [f32] {
        let len = if self.is_transposed { self.rows } else { self.columns };
        &self.values[index * self.pitch..][..len]
    }

    /// Asks for a line a little after `index`. The processor does not foresee such long strides.
    #[inline(always)]
    pub(super) fn prefetch_after(&self, simd: impl Simd, index: usize) {
        let (line, len) =
            (self.values.as_ptr().wrapping_add((index + 8) * self.pitch), self.line(index).len());
        for at in 0..=len / LANES {
            simd.prefetch(line.wrapping_add(at * LANES));
        }
    }

    /// Copies the matrix row by row into `to`, and returns that copy. `pitch` is in whole vectors, and
    /// what lies between two rows may be overwritten.
    pub(crate) fn copy_to<'b>(self, to: &'b mut [f32], pitch: usize) -> Matrix<'b> {
        vectorized!(|simd| match self.is_transposed {
            true => self.transpose_to(simd, to, pitch),
            false => {
                for (row, to) in to.chunks_exact_mut(pitch).take(self.rows).enumerate() {
                    self.prefetch_after(simd, row);
                    let row = self.line(row);
                    for_vectors(
                        row.len(),
                        #[inline(always)]
                        |at| {
                            simd.load(&row[at]).store(&mut to[at.whole()]);
                        },
                    );
                }
            }
        });
        Matrix::with_pitch(to, [self.rows, self.columns], pitch)
    }

    #[inline(always)]
    fn transpose_to(self, simd: impl Simd, to: &mut [f32], pitch: usize) {
        let (squares, last) = (self.rows / 8, self.columns - 1);
        for first in (0..self.columns).step_by(8) {
            let mut columns: [&[[f32; 8]]; 8] = [&[]; 8];
            for (i, column) in columns.iter_mut().enumerate() {
                *column = &self.line((first + i).min(last)).as_chunks().0[..squares];
            }
            for (index, to) in (0..squares).zip(to.chunks_exact_mut(8 * pitch)) {
                let mut square: Square = [[0.0; 8]; 8];
                for (line, column) in square.iter_mut().zip(columns) {
                    *line = column[index];
                }
                for (i, row) in simd.transpose(square).iter().enumerate() {
                    to[i * pitch + first..][..8].copy_from_slice(row);
                }
            }
        }
        for row in squares * 8..self.rows {
            for (column, to) in to[row * pitch..][..self.columns].iter_mut().enumerate() {
                *to = self.values[column * self.pitch + row];
            }
        }
    }
}
