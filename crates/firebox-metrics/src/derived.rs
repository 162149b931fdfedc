use std::fmt;
use std::sync::Arc;

use firebox_core::{Backend, Persist, Record, Result, Value};

use crate::builtin::load_from_ranks;
use crate::error::require;
use crate::{ErrorKind, Input, Metric};

/// A function of another metric's value; see [`Metric::derive`].
#[derive(Clone)]
pub struct Derived<M> {
    source: M,
    formula: Arc<dyn Fn(Value) -> Result<Value> + Send + Sync>,
    /// Whether each number stays in its place, and so keeps its name.
    is_elementwise: bool,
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

impl<M: Metric> Metric for Derived<M> {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn element_names(&self) -> &[&str] {
        if self.is_elementwise { self.source.element_names() } else { &[] }
    }

    fn validate(&self) -> Result<()> {
        self.source.validate()
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        self.source.reduce(backend, batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.source.accumulate(batch)
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.source.merge(&other.source)
    }

    fn compute(&self) -> Result<Value> {
        (self.formula)(self.source.compute()?)
    }

    fn reset(&mut self) {
        self.source.reset();
    }
}

impl<M: Metric> Persist for Derived<M> {
    fn save(&self) -> Result<Record> {
        self.source.save()
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.source.load(record)
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        load_from_ranks(self, records, rank)
    }
}

impl<M: fmt::Debug> fmt::Debug for Derived<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Derived").field(&self.source).finish_non_exhaustive()
    }
}

/// A function of two metrics' values; see [`Metric::zip`].
#[derive(Clone)]
pub struct Zip<L, R> {
    name: String,
    left: L,
    right: R,
    /// Has the totals of `right` and tries each batch first, so that `left` never counts one that
    /// `right` goes on to refuse. Copying either side for each batch would cost more.
    taster: R,
    formula: Arc<dyn Fn(f64, f64) -> f64 + Send + Sync>,
}

impl<L: Metric, R: Metric> Zip<L, R> {
    pub(crate) fn new(
        left: L,
        right: R,
        formula: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let name = format!("{} with {}", left.name(), right.name());
        Self { name, left, taster: right.clone(), right, formula: Arc::new(formula) }
    }

    /// Changes the totals of both sides, or of neither if `change` fails.
    fn change(&mut self, change: impl FnOnce(&mut L, &mut R) -> Result<()>) -> Result<()> {
        let (mut left, mut right) = (self.left.clone(), self.right.clone());
        change(&mut left, &mut right)?;
        (self.left, self.taster, self.right) = (left, right.clone(), right);
        Ok(())
    }
}

impl<L: Metric, R: Metric> Metric for Zip<L, R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn element_names(&self) -> &[&str] {
        let names = self.left.element_names();
        if names == self.right.element_names() { names } else { &[] }
    }

    fn validate(&self) -> Result<()> {
        self.left.validate().and_then(|()| self.right.validate())
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        let left = self.left.reduce(backend, batch.clone())?;
        let right = self.right.reduce(backend, batch)?;
        Ok(Input::default().with_count(left.part_count()).with((left, right)))
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let split = batch.count(0)?.saturating_add(1);
        let (left, right) = (batch.slice(1..split), batch.slice(split..batch.part_count()));
        self.taster.accumulate(&right)?;
        self.left.accumulate(&left).inspect_err(|_| self.taster = self.right.clone())?;
        self.right.accumulate(&right)
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.change(|left, right| left.merge(&other.left).and_then(|()| right.merge(&other.right)))
    }

    fn compute(&self) -> Result<Value> {
        combine(&self.left.compute()?, &self.right.compute()?, &*self.formula)
    }

    fn reset(&mut self) {
        self.left.reset();
        self.right.reset();
        self.taster.reset();
    }
}

impl<L: Metric, R: Metric> Persist for Zip<L, R> {
    fn save(&self) -> Result<Record> {
        Record::new().with_part("left", &self.left)?.with_part("right", &self.right)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.change(|left, right| {
            record.load_part("left", left)?;
            record.load_part("right", right)
        })
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        load_from_ranks(self, records, rank)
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
