use serde::{Deserialize, Serialize};

/// Vectors of one length, one after the other: a sample's features each, or the rows of a matrix.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rows {
    width: usize,
    values: Vec<f64>,
}

impl Rows {
    pub(crate) fn new(width: usize, values: Vec<f64>) -> Self {
        Self { width, values }
    }

    /// The length of a row, or 0 while there is none.
    pub(crate) fn width(&self) -> usize {
        if self.values.is_empty() { 0 } else { self.width }
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len().checked_div(self.width).unwrap_or(0)
    }

    pub(crate) fn values(&self) -> &[f64] {
        &self.values
    }

    pub(crate) fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.width..][..self.width]
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &[f64]> + Clone {
        (0..self.len()).map(|index| self.row(index))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.values.chunks_exact_mut(self.width.max(1))
    }

    /// The row must be as long as the others.
    pub(crate) fn push(&mut self, row: &[f64]) {
        self.width = row.len();
        self.values.extend_from_slice(row);
    }
}
