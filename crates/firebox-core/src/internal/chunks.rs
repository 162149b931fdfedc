//! Moving a model in parts of bounded size.

use crate::{Tensor, Tensors};

/// A part closes at this many bytes, or with one tensor that is larger.
const CHUNK_BYTES: usize = 4 << 20;

/// `tensors` in order, in parts that are cheap to copy but hold many small tensors at once.
pub fn chunks<T: Tensor>(tensors: Tensors<T>) -> impl Iterator<Item = Tensors<T>> {
    let mut tensors = tensors.into_iter();
    std::iter::from_fn(move || {
        let (mut chunk, mut bytes) = (Tensors::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some((path, tensor)) = tensors.next()
        {
            bytes += tensor.shape().iter().product::<usize>() * tensor.dtype().size();
            chunk.insert(path, tensor);
        }
        (!chunk.is_empty()).then_some(chunk)
    })
}
