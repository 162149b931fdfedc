use firebox_core::{DType, HostTensor};

/// The coordinates of the first largest element, NaN being largest. `None` if there are none.
///
/// ```
/// let tensor = firebox_core::HostTensor::new([2, 2], vec![0.0f32, 1.0, 7.0, 7.0])?;
/// assert_eq!(firebox_dump::argmax_coord(&tensor), Some(vec![1, 0]));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn argmax_coord(tensor: &HostTensor) -> Option<Vec<usize>> {
    let values = tensor.to_f64s().into_iter().enumerate();
    let (index, _) = values.reduce(|best, next| if beats(next.1, best.1) { next } else { best })?;
    Some(unravel(index, tensor.shape()))
}

/// `tensor` with the given shape if that only drops leading ones, and otherwise as it is.
///
/// ```
/// let tensor = firebox_core::HostTensor::new([1, 1, 2], vec![1.0f32, 2.0])?;
/// assert_eq!(firebox_dump::unify_shape(tensor, &[2]).shape(), [2]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn unify_shape(tensor: HostTensor, shape: &[usize]) -> HostTensor {
    if !adds_leading_ones(tensor.shape(), shape) {
        return tensor;
    }
    tensor.clone().reshape(shape).unwrap_or(tensor)
}

/// The type to round both sides to for a second look: `bf16` for `f32` with `bf16`, as in SGLang.
pub fn smaller_dtype(a: DType, b: DType) -> Option<DType> {
    matches!((a, b), (DType::F32, DType::BF16) | (DType::BF16, DType::F32)).then_some(DType::BF16)
}

/// Whether `long` is `short` after any number of ones.
pub(crate) fn adds_leading_ones(long: &[usize], short: &[usize]) -> bool {
    long.strip_suffix(short).is_some_and(|front| front.iter().all(|&size| size == 1))
}

pub(crate) fn unravel(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, &size) in coordinates.iter_mut().zip(shape).rev() {
        (index, *coordinate) = (index / size, index % size);
    }
    coordinates
}

/// The order of an arg-max: NaN is largest, and the earlier of two equals stays.
pub(crate) fn beats(candidate: f64, best: f64) -> bool {
    candidate > best || candidate.is_nan() && !best.is_nan()
}
