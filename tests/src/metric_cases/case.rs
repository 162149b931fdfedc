//! The format of a case, which tests/cases/metrics/README.md describes.

use anyhow::ensure;
use firebox::Value;
use serde::Deserialize;

use super::batch::{Batch, Number};
use super::build::Params;

/// A metric, its batches, and what it must make of them.
#[derive(Debug, Deserialize)]
pub struct Case {
    /// `metric/scenario`, then any options.
    pub name: String,
    pub(super) metric: String,
    pub(super) params: Params,
    pub(super) batches: Vec<Batch>,
    pub(super) expect: Expectation,
    pub(super) tol: Tolerance,
}

impl Case {
    /// Whether an input is `f64`, which not every device has.
    pub fn needs_f64(&self) -> bool {
        self.batches.iter().any(Batch::has_f64)
    }

    pub(super) fn depends_on_batching(&self) -> bool {
        self.metric == "running_average"
    }

    /// The samples in order, with each batch halved where that leaves the value as it is.
    pub(super) fn pieces(&self) -> Vec<Batch> {
        if self.depends_on_batching() {
            return self.batches.clone();
        }
        self.batches.iter().flat_map(|batch| [batch.half(0), batch.half(1)]).collect()
    }
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a `value` or an `error`")]
pub(super) enum Expectation {
    Value { value: Expected, after_each: Option<Vec<Expected>> },
    Error { error: String },
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum Expected {
    Scalar(Number),
    Vector(Vec<Number>),
    Matrix(Vec<Vec<Number>>),
}

impl Expected {
    fn value(&self) -> Value {
        let row = |numbers: &Vec<Number>| Vec::from_iter(numbers.iter().map(Number::value));
        match self {
            Self::Scalar(number) => Value::Scalar(number.value()),
            Self::Vector(numbers) => Value::Vector(row(numbers)),
            Self::Matrix(rows) => Value::Matrix(rows.iter().map(row).collect()),
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Tolerance {
    abs: f64,
    rel: f64,
}

impl Tolerance {
    pub(super) fn check(&self, got: &Value, expected: &Expected) -> anyhow::Result<()> {
        let expected = expected.value();
        let rows = |got: &Vec<f64>, want: &Vec<f64>| all_pairs(got, want, |x, y| self.admits(x, y));
        let fits = match (got, &expected) {
            (Value::Scalar(got), Value::Scalar(want)) => self.admits(got, want),
            (Value::Vector(got), Value::Vector(want)) => rows(got, want),
            (_, Value::Matrix(want)) => got.as_rows().is_some_and(|got| all_pairs(got, want, rows)),
            _ => false,
        };
        ensure!(fits, "got {got}, expected {expected}");
        Ok(())
    }

    fn admits(&self, got: &f64, want: &f64) -> bool {
        if want.is_finite() {
            return (got - want).abs() <= self.abs + self.rel * want.abs();
        }
        got == want || got.is_nan() && want.is_nan()
    }
}

fn all_pairs<T>(left: &[T], right: &[T], fits: impl Fn(&T, &T) -> bool) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| fits(left, right))
}
