//! Makes one tensor of the ranks' shards.

use firebox_core::{DType, HostTensor, Result, bail, ensure};

use crate::blocks::Blocks;
use crate::limits::allocate;
use crate::rules::Shards;
use crate::view::View;

/// The shape that merging would give. Fails if the shards, in the order of `ranks`, do not fit.
pub(super) fn merged_shape(how: Shards, ranks: &[u64], parts: &[&View]) -> Result<Vec<usize>> {
    ensure!(
        ranks.array_windows().all(|[a, b]| a.checked_add(1) == Some(*b)),
        "a shard is missing or repeated among the ranks {ranks:?}"
    );
    let [first, rest @ ..] = parts else { bail!("there are no shards") };
    let axis = match how {
        Shards::Sum => None,
        Shards::Concat(axis) => Some(resolve(axis, &first.shape)?),
    };
    let mut shape = first.shape.clone();
    for part in rest {
        let mut expected = first.shape.clone();
        if let Some(axis) = axis.filter(|&axis| axis < part.shape.len()) {
            expected[axis] = part.shape[axis];
            shape[axis] = shape[axis].saturating_add(part.shape[axis]);
        }
        ensure!(
            part.dtype == first.dtype && part.shape == expected,
            "the shards {}{:?} and {}{:?} do not fit together",
            first.dtype,
            first.shape,
            part.dtype,
            part.shape
        );
    }
    Ok(shape)
}

/// Reads shards that [`merged_shape`] has accepted. A sum is in `f64`.
pub(super) fn merge(how: Shards, parts: &[&View], shape: Vec<usize>) -> Result<HostTensor> {
    let Shards::Concat(axis) = how else { return sum(parts, shape) };
    let axis = resolve(axis, &shape)?;
    let mut bytes =
        allocate(parts.iter().map(|part| part.byte_len()).fold(0, usize::saturating_add))?;
    if !bytes.is_empty() {
        let rows: usize = shape[..axis].iter().product();
        let (row_bytes, mut start) = (bytes.len() / rows, 0);
        for part in parts {
            let (width, mut cursor) = (part.byte_len() / rows, part.cursor()?);
            for row in bytes.chunks_exact_mut(row_bytes) {
                cursor.fill(&mut row[start..start + width])?;
            }
            start += width;
        }
    }
    HostTensor::from_bytes(parts[0].dtype, shape, bytes)
}

fn sum(parts: &[&View], shape: Vec<usize>) -> Result<HostTensor> {
    let mut bytes = allocate(parts[0].len().saturating_mul(size_of::<f64>()))?;
    for part in parts {
        let (mut blocks, mut totals) = (Blocks::new(part)?, bytes.as_chunks_mut().0.iter_mut());
        while let Some(block) = blocks.next_block()? {
            for (value, total) in block.values.iter().zip(&mut totals) {
                *total = (f64::from_le_bytes(*total) + value).to_le_bytes();
            }
        }
    }
    HostTensor::from_bytes(DType::F64, shape, bytes)
}

fn resolve(axis: isize, shape: &[usize]) -> Result<usize> {
    let start = if axis < 0 { shape.len() } else { 0 };
    match start.checked_add_signed(axis) {
        Some(axis) if axis < shape.len() => Ok(axis),
        _ => bail!("a shard of shape {shape:?} has no dimension {axis}"),
    }
}
