//! The types of derived metrics, and their arithmetic.

use std::fmt;
use std::sync::Arc;

use firebox_core::{Result, Value};

use crate::ErrorKind;
use crate::error::require;

/// A function of another metric's value; see [`Metric::derive`](crate::Metric::derive).
#[derive(Clone)]
pub struct Derived<M> {
    pub(super) source: M,
    pub(super) formula: Arc<dyn Fn(Value) -> Result<Value> + Send + Sync>,
    /// Whether each number stays in its place, and so keeps its name.
    pub(super) is_elementwise: bool,
}

impl<M> Derived<M> {
    pub(crate) fn new(
        source: M,
        formula: impl Fn(Value) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self { source, formula: Arc::new(formula), is_elementwise: false }
    }

    pub(crate) fn elementwise(
        source: M,
        formula: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let formula = move |value| combine(&value, &value, |number, _| formula(number));
        Self { is_elementwise: true, ..Self::new(source, formula) }
    }
}

impl<M: fmt::Debug> fmt::Debug for Derived<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Derived").field(&self.source).finish_non_exhaustive()
    }
}

/// A function of two metrics' values; see [`Metric::zip`](crate::Metric::zip).
#[derive(Clone)]
pub struct Zip<L, R> {
    pub(super) name: String,
    pub(super) left: L,
    pub(super) right: R,
    /// A copy of `right` that gets each batch first, so that `left` never counts a batch that
    /// `right` then refuses. Copying either side for each batch would cost more.
    pub(super) trial: R,
    pub(super) formula: Arc<dyn Fn(f64, f64) -> f64 + Send + Sync>,
}

impl<L: Clone, R: Clone> Zip<L, R> {
    pub(crate) fn new(
        name: String,
        left: L,
        right: R,
        formula: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self { name, left, trial: right.clone(), right, formula: Arc::new(formula) }
    }

    /// Changes the totals of both sides, or of neither if `change` fails.
    pub(super) fn change(
        &mut self,
        change: impl FnOnce(&mut L, &mut R) -> Result<()>,
    ) -> Result<()> {
        let (mut left, mut right) = (self.left.clone(), self.right.clone());
        change(&mut left, &mut right)?;
        (self.left, self.trial, self.right) = (left, right.clone(), right);
        Ok(())
    }
}

impl<L: fmt::Debug, R: fmt::Debug> fmt::Debug for Zip<L, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Zip").field(&self.left).field(&self.right).finish_non_exhaustive()
    }
}

/// Applies `formula` to the matching numbers of two values of one shape.
pub(crate) fn combine(
    left: &Value,
    right: &Value,
    formula: impl Fn(f64, f64) -> f64,
) -> Result<Value> {
    let rows = |left: &Vec<f64>, right: &Vec<f64>| -> Result<Vec<f64>> {
        let lengths = (left.len(), right.len());
        require!(
            lengths.0 == lengths.1,
            ShapeMismatch,
            "cannot combine lists of {lengths:?} numbers"
        );
        Ok(left.iter().zip(right).map(|(&left, &right)| formula(left, right)).collect())
    };
    let all_rows = |left: &[Vec<f64>], right: &[Vec<f64>]| -> Result<Vec<_>> {
        left.iter().zip(right).map(|(left, right)| rows(left, right)).collect()
    };
    match (left, right) {
        (Value::Scalar(left), Value::Scalar(right)) => Ok(formula(*left, *right).into()),
        (Value::Vector(left), Value::Vector(right)) => Ok(rows(left, right)?.into()),
        (Value::Matrix(left), Value::Matrix(right)) if left.len() == right.len() => {
            Ok(Value::Matrix(all_rows(left, right)?))
        }
        (Value::Table { columns, rows: left, axes, .. }, Value::Table { rows: right, .. })
            if left.len() == right.len() =>
        {
            Ok(match *axes {
                Some(axes) => Value::curve(columns, all_rows(left, right)?, axes),
                None => Value::table(columns, all_rows(left, right)?),
            })
        }
        _ => Err(ErrorKind::ShapeMismatch.because(format_args!(
            "cannot combine {} and {}",
            describe(left),
            describe(right)
        ))),
    }
}

pub(crate) fn element(value: &Value, index: usize) -> Result<Value> {
    match value {
        Value::Vector(numbers) if index < numbers.len() => Ok(numbers[index].into()),
        _ => Err(ErrorKind::InvalidParam
            .because(format_args!("{} has no element {index}", describe(value)))),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Vector(numbers) => format!("a list of {} numbers", numbers.len()),
        Value::Matrix(rows) | Value::Table { rows, .. } => {
            format!("a table of {} rows", rows.len())
        }
        _ => "a single value".into(),
    }
}
