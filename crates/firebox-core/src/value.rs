use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of a metric.
///
/// ```
/// use firebox_core::Value;
///
/// assert_eq!(Value::from(0.5f32), Value::Scalar(0.5));
/// assert_eq!(Value::from(0.1).as_scalar(), Some(0.1));
/// assert_eq!(Value::from(vec![0.1, 0.9]).as_scalar(), None);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Value {
    /// One number.
    Scalar(f64),
    /// A list, such as one number for each class.
    Vector(Vec<f64>),
    /// A list of rows, such as a confusion matrix.
    Matrix(Vec<Vec<f64>>),
    /// Rows whose columns have names, such as a report on each class or the points of a curve.
    #[non_exhaustive]
    Table {
        /// The name of each column.
        columns: Vec<String>,
        /// A number for each column, in each row.
        rows: Vec<Vec<f64>>,
        /// For a curve, the indices of the columns that are its x and its y.
        axes: Option<[usize; 2]>,
    },
}

impl Value {
    /// A [`Table`](Self::Table) with a row for each class, or the like.
    ///
    /// ```
    /// let rows = vec![vec![0.9, 0.8], vec![0.7, 1.0]];
    /// let report = firebox_core::Value::table(["precision", "recall"], rows);
    /// assert_eq!(report.as_rows().map(|rows| rows[1][0]), Some(0.7));
    /// ```
    pub fn table(columns: impl IntoIterator<Item: Into<String>>, rows: Vec<Vec<f64>>) -> Self {
        Self::Table { columns: columns.into_iter().map(Into::into).collect(), rows, axes: None }
    }

    /// A [`Table`](Self::Table) of the points of a curve, in order. `axes` are the indices of the
    /// columns that are its x and its y.
    pub fn curve(
        columns: impl IntoIterator<Item: Into<String>>,
        rows: Vec<Vec<f64>>,
        axes: [usize; 2],
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self::Table { columns, rows, axes: Some(axes) }
    }

    /// The rows, if this is a matrix or a table.
    pub fn as_rows(&self) -> Option<&[Vec<f64>]> {
        match self {
            Self::Matrix(rows) | Self::Table { rows, .. } => Some(rows),
            _ => None,
        }
    }

    /// The number, if this is a single one.
    pub fn as_scalar(&self) -> Option<f64> {
        match self {
            Self::Scalar(value) => Some(*value),
            _ => None,
        }
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Scalar(value)
    }
}

impl From<f32> for Value {
    fn from(value: f32) -> Self {
        Self::Scalar(value.into())
    }
}

impl From<Vec<f64>> for Value {
    fn from(values: Vec<f64>) -> Self {
        Self::Vector(values)
    }
}

impl From<Vec<Vec<f64>>> for Value {
    fn from(rows: Vec<Vec<f64>>) -> Self {
        Self::Matrix(rows)
    }
}

/// A precision, as in `{:.3}`, applies to every number.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(value) => fmt::Display::fmt(value, f),
            Self::Vector(values) => fmt::Debug::fmt(values, f),
            Self::Matrix(rows) | Self::Table { rows, .. } => fmt::Debug::fmt(rows, f),
        }
    }
}
