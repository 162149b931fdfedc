//! The format of a case, which tests/cases/metrics/README.md describes.

use std::ops::Range;

use anyhow::ensure;
use firebox::metrics::Input;
use firebox::{DType, HostTensor, Result, Tensor, Value};
use serde::Deserialize;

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
        let mut parts = self.batches.iter().flat_map(Batch::parts);
        parts.any(|part| matches!(part, Part::Tensor(Numbers(x)) if x.dtype() == DType::F64))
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

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    #[serde(alias = "value")]
    pred: Part,
    #[serde(alias = "weight")]
    target: Option<Part>,
}

impl Batch {
    pub(super) fn input<T: Tensor>(
        &self,
        upload: &dyn Fn(&HostTensor) -> Result<T>,
    ) -> Result<Input<T>> {
        self.parts().try_fold(Input::default(), |input, part| {
            Ok(match part {
                Part::Tensor(Numbers(tensor)) => input.with(upload(tensor)?),
                Part::Texts(texts) => input.with(texts.clone()),
                Part::References(groups) => input.with(groups.clone()),
            })
        })
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        std::iter::once(&self.pred).chain(&self.target)
    }

    fn half(&self, which: usize) -> Self {
        let target = self.target.as_ref().map(|target| target.half(which));
        Self { pred: self.pred.half(which), target }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected texts, or a tensor whose data fills its shape")]
enum Part {
    Texts(Vec<String>),
    References(Vec<Vec<String>>),
    Tensor(Numbers),
}

impl Part {
    fn half(&self, which: usize) -> Self {
        let rows = |count: usize| count * which / 2..count * (which + 1) / 2;
        match self {
            Self::Texts(texts) => Self::Texts(texts[rows(texts.len())].to_vec()),
            Self::References(groups) => Self::References(groups[rows(groups.len())].to_vec()),
            Self::Tensor(numbers) => Self::Tensor(numbers.rows(rows(numbers.0.shape()[0]))),
        }
    }
}

/// A tensor of rank 1 or more.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Listing")]
struct Numbers(HostTensor);

impl Numbers {
    #[expect(clippy::expect_used, reason = "whole rows always fill their shape")]
    fn rows(&self, rows: Range<usize>) -> Self {
        let (dtype, row) = (self.0.dtype(), &self.0.shape()[1..]);
        let size = dtype.size() * row.iter().product::<usize>();
        let bytes = self.0.bytes()[rows.start * size..rows.end * size].to_vec();
        Self(HostTensor::from_bytes(dtype, [&[rows.len()], row].concat(), bytes).expect("rows"))
    }
}

#[derive(Deserialize)]
struct Listing {
    dtype: DType,
    shape: Vec<usize>,
    data: Vec<Number>,
}

impl TryFrom<Listing> for Numbers {
    type Error = firebox::Error;

    fn try_from(Listing { dtype, shape, data }: Listing) -> Result<Self> {
        firebox::ensure!(!shape.is_empty(), "a tensor needs a row for each sample");
        let values = Vec::from_iter(data.iter().map(Number::value));
        HostTensor::from_f64s(dtype, shape, &values).map(Self)
    }
}

#[derive(Debug, Deserialize)]
pub(super) enum Number {
    #[serde(rename = "nan")]
    Nan,
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    MinusInfinity,
    #[serde(untagged)]
    Finite(f64),
}

impl Number {
    fn value(&self) -> f64 {
        match self {
            Self::Nan => f64::NAN,
            Self::Infinity => f64::INFINITY,
            Self::MinusInfinity => f64::NEG_INFINITY,
            Self::Finite(value) => *value,
        }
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
            (Value::Matrix(got), Value::Matrix(want)) => all_pairs(got, want, rows),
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
