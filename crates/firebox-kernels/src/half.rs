//! Layers whose weights are in half precision, as under mixed precision.

use burn::tensor::{DType, FloatDType, Tensor};

pub(crate) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// `input` in the type of a layer's `weights`, if that is a half float. A batch can then stay in `f32`.
pub(crate) fn narrowed<const D: usize>(input: Tensor<D>, weights: DType) -> Tensor<D> {
    match is_half(weights) && input.dtype() == DType::F32 {
        true => input.cast(FloatDType::from(weights)),
        false => input,
    }
}
