//! Changing a tensor on its way in or out. All of it waits until the result is fetched.

use firebox_core::internal::late::{self, fetch};
use firebox_core::{DType, HostTensor, Result, bail};

/// Numbers are converted so many at a time, since they pass through `f64`.
const BLOCK: usize = 1 << 16;
/// The side of the squares in which a matrix is transposed, which fit the cache.
const TILE: usize = 32;

pub(crate) fn converted(tensor: HostTensor, dtype: DType) -> HostTensor {
    if tensor.dtype() == dtype {
        return tensor;
    }
    let shape = tensor.shape().to_vec();
    late::tensor(dtype, &shape, move || {
        let (source, mut numbers) = (fetch(&tensor)?, Vec::new());
        let mut bytes = Vec::with_capacity(source.len() * dtype.size());
        for block in source.bytes().chunks(BLOCK * source.dtype().size()) {
            numbers.clear();
            source.dtype().decode(block, &mut numbers);
            bytes.extend(HostTensor::from_f64s(dtype, [numbers.len()], &numbers)?.bytes());
        }
        HostTensor::from_bytes(dtype, source.shape(), bytes)
    })
}

/// Anything but a matrix stays as it is.
pub(crate) fn transposed(tensor: HostTensor) -> HostTensor {
    let (&[rows, columns], dtype) = (tensor.shape(), tensor.dtype()) else { return tensor };
    late::tensor(dtype, &[columns, rows], move || {
        let source = fetch(&tensor)?;
        let bytes = match dtype.size() {
            1 => transpose::<1>(source.bytes(), rows, columns),
            2 => transpose::<2>(source.bytes(), rows, columns),
            4 => transpose::<4>(source.bytes(), rows, columns),
            _ => transpose::<8>(source.bytes(), rows, columns),
        };
        HostTensor::from_bytes(dtype, [columns, rows], bytes)
    })
}

fn transpose<const SIZE: usize>(bytes: &[u8], rows: usize, columns: usize) -> Vec<u8> {
    let (from, mut to) = (bytes.as_chunks::<SIZE>().0, vec![[0; SIZE]; rows * columns]);
    for first in (0..rows).step_by(TILE) {
        for column in 0..columns {
            for row in first..rows.min(first + TILE) {
                to[column * rows + row] = from[row * columns + column];
            }
        }
    }
    to.into_flattened()
}

/// `base + scale * a * b`.
pub(crate) fn merged(base: HostTensor, [a, b]: [HostTensor; 2], scale: f64) -> Result<HostTensor> {
    let (&[rows, columns], &[a_rows, rank]) = (base.shape(), a.shape()) else {
        bail!("an adapter of {:?} does not fit {:?}", a.shape(), base.shape());
    };
    if a_rows != rows || rank == 0 || b.shape() != [rank, columns] {
        bail!("an adapter of {:?} and {:?} does not fit {:?}", a.shape(), b.shape(), base.shape());
    }
    Ok(late::tensor(base.dtype(), &[rows, columns], move || {
        let (mut sum, a, b) = (fetch(&base)?.to_f64s(), fetch(&a)?.to_f64s(), fetch(&b)?.to_f64s());
        for (sums, factors) in sum.chunks_mut(columns.max(1)).zip(a.chunks(rank)) {
            for (factor, terms) in factors.iter().zip(b.chunks(columns)) {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += scale * factor * term);
            }
        }
        HostTensor::from_f64s(base.dtype(), [rows, columns], &sum)
    }))
}
