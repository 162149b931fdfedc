//! Checks of settings and inputs that many metrics share.

use firebox_core::{DType, Element, Error, HostTensor, Result, Tensor};

use crate::ErrorKind::{LabelOutOfRange, NonFinite};
use crate::Input;
use crate::error::require;

pub(crate) fn positive(name: &str, value: f64) -> Result<()> {
    // Several settings get squared.
    let is_usable = value > 0.0 && (value * value).is_normal();
    require!(is_usable, InvalidParam, "`{name}` must be a positive number, not {value:?}");
    Ok(())
}

pub(crate) fn count(name: &str, value: usize, most: usize) -> Result<()> {
    require!(value > 0, InvalidParam, "`{name}` must be at least 1");
    require!(value <= most, InvalidParam, "`{name}` must be at most {most}, not {value}");
    Ok(())
}

/// Requires one tensor and no more, and returns its shape.
pub(crate) fn single<'a, T: Tensor>(batch: &'a Input<T>, role: &str) -> Result<&'a [usize]> {
    let count = batch.part_count();
    require!(count == 1, ShapeMismatch, "expected {role} alone, not {count} inputs");
    batch.shape(0)
}

/// Requires predictions and targets of one shape, and returns it.
pub(crate) fn same_shape<T: Tensor>(batch: &Input<T>) -> Result<&[usize]> {
    batch.require_pair()?;
    let (predictions, targets) = (batch.shape(0)?, batch.shape(1)?);
    require!(
        predictions == targets,
        ShapeMismatch,
        "predictions of shape {predictions:?} do not fit targets of shape {targets:?}"
    );
    Ok(predictions)
}

/// The [`dimensions`] of a batch of images.
pub(crate) const IMAGES: [&str; 4] = ["N", "C", "H", "W"];

/// Requires predictions and targets of one shape with the named dimensions, and returns it.
pub(crate) fn dimensions<T: Tensor, const RANK: usize>(
    batch: &Input<T>,
    names: [&str; RANK],
) -> Result<[usize; RANK]> {
    let shape = same_shape(batch)?;
    require!(
        shape.len() == RANK,
        ShapeMismatch,
        "expected [{}], found {shape:?}",
        names.join(", ")
    );
    Ok(std::array::from_fn(|axis| shape[axis]))
}

/// Requires one label for each lane of `scores` along `axis`.
pub(crate) fn labelled(scores: &[usize], labels: &[usize], axis: usize) -> Result<()> {
    let fits = scores.len() == labels.len() + 1
        && axis < scores.len()
        && labels.split_at(axis) == (&scores[..axis], &scores[axis + 1..]);
    require!(
        fits,
        ShapeMismatch,
        "scores of shape {scores:?} with classes on axis {axis} do not fit targets of shape {labels:?}"
    );
    Ok(())
}

/// The elements of `tensor`, none of which may be NaN or infinite.
pub(crate) fn finite(role: &str, tensor: &HostTensor) -> Result<Vec<f64>> {
    finite_where(role, tensor, |_| true)
}

/// The elements of finite predictions and targets of one shape.
pub(crate) fn finite_pair(batch: &Input) -> Result<(Vec<f64>, Vec<f64>)> {
    same_shape(batch)?;
    Ok((finite("predictions", batch.tensor(0)?)?, finite("targets", batch.tensor(1)?)?))
}

/// Stands for a target that is `ignore_index`.
pub(crate) const IGNORED: u32 = u32::MAX;

/// The first position whose value is bad and whose target is not [`IGNORED`].
pub(crate) fn first_counted(
    values: &[f64],
    targets: &[u32],
    is_bad: impl Fn(f64) -> bool,
) -> Option<usize> {
    values.iter().zip(targets).position(|(&value, &target)| is_bad(value) && target != IGNORED)
}

/// The elements of `tensor`, which must be finite wherever `is_counted` says so of their index.
pub(crate) fn finite_where(
    role: &str,
    tensor: &HostTensor,
    is_counted: impl Fn(usize) -> bool,
) -> Result<Vec<f64>> {
    let values = tensor.to_f64s();
    let is_bad = |(index, value): (usize, &f64)| !value.is_finite() && is_counted(index);
    let bad = values.iter().enumerate().position(is_bad).unwrap_or(values.len());
    require!(bad == values.len(), NonFinite, "element {bad} of the {role} is {}", values[bad]);
    Ok(values)
}

/// Whole numbers below `classes`, with [`IGNORED`] for each one that is `ignore_index`.
pub(crate) fn labels(
    role: &str,
    tensor: &HostTensor,
    classes: usize,
    ignore_index: Option<i64>,
) -> Result<Vec<u32>> {
    let end = u32::try_from(classes).unwrap_or(IGNORED);
    let quick = match tensor.dtype() {
        DType::I64 => all_below::<i64>(tensor, end, ignore_index),
        DType::I32 => all_below::<i32>(tensor, end, ignore_index),
        DType::U32 => all_below::<u32>(tensor, end, ignore_index),
        _ => None,
    };
    if let Some(labels) = quick {
        return Ok(labels);
    }
    let ignored = ignore_index.map_or(f64::NAN, |index| index as f64);
    let values = tensor.to_f64s();
    let mut labels = vec![IGNORED; values.len()];
    for (index, (&value, label)) in values.iter().zip(&mut labels).enumerate() {
        if value != ignored {
            *label = value as u32;
            if f64::from(*label) != value || *label >= end {
                return Err(bad_label(role, index, value, classes));
            }
        }
    }
    Ok(labels)
}

/// Whole numbers below `classes` wherever `is_counted` says so of their index. Elsewhere the
/// input may hold anything, and the result holds an arbitrary class.
pub(crate) fn labels_where(
    role: &str,
    tensor: &HostTensor,
    classes: usize,
    is_counted: impl Fn(usize) -> bool,
) -> Result<Vec<u32>> {
    labels(role, tensor, classes, None).or_else(|_| {
        let values = tensor.to_f64s().into_iter().enumerate();
        let counted = values.map(|(index, value)| if is_counted(index) { value } else { 0.0 });
        labels(role, &HostTensor::vector(counted.collect()), classes, None)
    })
}

/// Whole numbers from 0 up, of any size.
pub(crate) fn ids(role: &str, tensor: &HostTensor) -> Result<Vec<u64>> {
    // An `f64` would round those above 2^53.
    let exact: Vec<i128> = match (tensor.values::<i64>(), tensor.values::<u64>()) {
        (Ok(ids), _) => ids.iter().map(|&id| id.into()).collect(),
        (_, Ok(ids)) => return Ok(ids.into_owned()),
        _ => {
            let whole = |value: f64| if value.fract() == 0.0 { value as i128 } else { -1 };
            finite(role, tensor)?.into_iter().map(whole).collect()
        }
    };
    let id = |(index, id): (usize, i128)| {
        u64::try_from(id).map_err(|_| {
            let value = tensor.to_f64s()[index];
            LabelOutOfRange.because(format_args!(
                "element {index} of the {role} is {value}, not a whole number from 0 up"
            ))
        })
    };
    exact.into_iter().enumerate().map(id).collect()
}

/// The labels of an integer tensor, unless one is bad. It has no early exit, so it vectorises.
fn all_below<E: Element + Into<i64>>(
    tensor: &HostTensor,
    end: u32,
    ignore_index: Option<i64>,
) -> Option<Vec<u32>> {
    let values = tensor.values::<E>().ok()?;
    let values = values.iter().map(|&value| value.into());
    let is_ignored = |value| Some(value) == ignore_index;
    let is_valid = |value| (0..i64::from(end)).contains(&value) | is_ignored(value);
    let label = |value| if is_ignored(value) { IGNORED } else { value as u32 };
    values
        .clone()
        .fold(true, |all, value| all & is_valid(value))
        .then(|| values.map(label).collect())
}

#[cold]
fn bad_label(role: &str, index: usize, value: f64, classes: usize) -> Error {
    let kind = if value.is_finite() { LabelOutOfRange } else { NonFinite };
    kind.because(format_args!("element {index} of the {role} is {value}, not in 0..{classes}"))
}

impl Input {
    /// Each element of the predictions with that of the targets.
    ///
    /// Fails unless the batch is two tensors of one shape, with no NaN or infinity.
    pub fn pairs(&self) -> Result<impl ExactSizeIterator<Item = (f64, f64)> + use<>> {
        let (predictions, targets) = finite_pair(self)?;
        Ok(predictions.into_iter().zip(targets))
    }
}
