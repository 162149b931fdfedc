//! Checks of the operands of [`Backend`](crate::Backend) methods, for authors of adapters.
//!
//! Tensor libraries panic on a wrong shape. With these, every backend returns the same error.

use crate::{Context, DType, Result, Tensor, Tensors, bail, ensure};

/// Keeps [`Backend::clip_factor`](crate::Backend::clip_factor) from dividing by zero.
pub const CLIP_EPSILON: f64 = 1e-6;

/// The most elements that an adapter adds up in one call. flex spreads longer sums over threads, in
/// an order that changes from call to call.
#[doc(hidden)]
pub const LONGEST_REPEATABLE_SUM: usize = (4 << 20) - 1;

/// A tensor seen as `[outer, len, inner]` around one axis.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lanes {
    /// The product of the dimensions before the axis.
    pub outer: usize,
    /// The size of the axis; never zero.
    pub len: usize,
    /// The product of the dimensions after the axis.
    pub inner: usize,
    /// The shape without the axis.
    pub reduced: Vec<usize>,
}

/// Requires a float tensor.
pub fn float(x: &impl Tensor) -> Result<()> {
    ensure!(x.dtype().is_float(), "expected a float tensor, found {}", x.dtype());
    Ok(())
}

/// Requires a float tensor of one element.
pub fn scalar(x: &impl Tensor) -> Result<()> {
    let shape = x.shape();
    ensure!(shape.iter().all(|&size| size == 1), "expected one number, found shape {shape:?}");
    float(x)
}

/// Requires float tensors of one type and shape.
pub fn alike<T: Tensor>(x: &T, y: &T) -> Result<()> {
    float(x)?;
    same_layout(x, y)
}

/// Requires tensors of one type and shape.
pub fn same_layout(expected: &impl Tensor, found: &impl Tensor) -> Result<()> {
    ensure!(
        expected.dtype() == found.dtype() && expected.shape() == found.shape(),
        "expected {}{:?}, found {}{:?}",
        expected.dtype(),
        expected.shape(),
        found.dtype(),
        found.shape(),
    );
    Ok(())
}

/// Requires float tensors of one type and shape `[N, ...]`. Returns `N` and the size of a row.
pub fn rows<T: Tensor>(x: &T, y: &T) -> Result<(usize, usize)> {
    alike(x, y)?;
    ensure!(!x.shape().is_empty(), "a scalar has no rows");
    Ok((x.shape()[0], x.shape()[1..].iter().product()))
}

/// Requires a float tensor with something along `axis`.
pub fn lanes(x: &impl Tensor, axis: usize) -> Result<Lanes> {
    float(x)?;
    let shape = x.shape();
    let len = shape.get(axis).copied().unwrap_or(0);
    ensure!(len > 0, "shape {shape:?} has nothing along axis {axis}");
    let (before, after) = (&shape[..axis], &shape[axis + 1..]);
    Ok(Lanes {
        outer: before.iter().product(),
        len,
        inner: after.iter().product(),
        reduced: [before, after].concat(),
    })
}

/// Requires float `scores`, and one integer label for each of their lanes along `axis`.
pub fn labelled_lanes<T: Tensor>(scores: &T, labels: &T, axis: usize) -> Result<Lanes> {
    let lanes = lanes(scores, axis)?;
    let dtype = labels.dtype();
    ensure!(!dtype.is_float() && dtype != DType::Bool, "expected integer labels, found {dtype}");
    ensure!(
        labels.shape() == lanes.reduced,
        "scores of shape {:?} need labels of shape {:?}, not {:?}",
        scores.shape(),
        lanes.reduced,
        labels.shape(),
    );
    Ok(lanes)
}

/// Requires that each of `new` has the path, type and shape of one of `current`.
pub fn replacements(current: &Tensors<impl Tensor>, new: &Tensors<impl Tensor>) -> Result<()> {
    for (path, tensor) in new {
        let Some(old) = current.get(path) else { bail!("the model has no `{path}`") };
        same_layout(old, tensor).context(|| format!("`{path}`"))?;
    }
    Ok(())
}

/// Requires that `loaded` has exactly the paths, types and shapes of a model's `current` weights.
pub fn same_model(current: &Tensors<impl Tensor>, loaded: &Tensors<impl Tensor>) -> Result<()> {
    if let Some(path) = current.keys().find(|path| !loaded.contains_key(*path)) {
        bail!("the model has `{path}`, which the loaded weights lack");
    }
    replacements(current, loaded).context(|| "the weights are another model's")
}

/// Requires a float tensor, and a float type to cast it to.
pub fn cast(x: &impl Tensor, dtype: DType) -> Result<()> {
    ensure!(dtype.is_float(), "expected a float type to cast to, found {dtype}");
    float(x)
}

/// The type in which sums of `dtype` are taken: half precision would overflow.
pub fn sum_dtype(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}
