//! Accumulating, clipping, averaging and hashing on flex, in one pass over the tensors' own memory.
//!
//! Each sum and product has the bits of the tensor operations that its caller would otherwise use. Each
//! function gives `None` if the tensors are not `f32` or `f64` on flex.

use std::sync::LazyLock;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::{DType, Device, Element, Tensor, TensorData};
use firebox_core::internal::digest::Digest;
use firebox_cpu::update::{self, Float};

/// `a x + b y`.
pub(crate) fn axpby(a: f64, x: &Tensor<1>, b: f64, y: &Tensor<1>) -> Option<Tensor<1>> {
    let (xs, ys) = (primitive(x)?, primitive(y)?);
    Some(match x.dtype() {
        DType::F32 => tensor(update::axpby(a as f32, xs.as_slice()?, b as f32, ys.as_slice()?)),
        _ => tensor(update::axpby(a, xs.as_slice()?, b, ys.as_slice()?)),
    })
}

/// `x` times the one element of `factor`, which has its type.
pub(crate) fn scale(x: &Tensor<1>, factor: &Tensor<1>) -> Option<Tensor<1>> {
    let (xs, factor) = (primitive(x)?, primitive(factor)?);
    let factor = factor
        .as_slice::<f32>()
        .map(|f| f64::from(f[0]))
        .or_else(|| Some(factor.as_slice::<f64>()?[0]))?;
    Some(match x.dtype() {
        // Most gradients need no clipping.
        _ if factor == 1.0 => x.clone(),
        DType::F32 => tensor(update::scale(xs.as_slice()?, factor as f32)),
        _ => tensor(update::scale(xs.as_slice()?, factor)),
    })
}

/// For each of `pieces`, a short tensor whose `sum()` is that of its squares.
pub(crate) fn folded_squares(pieces: &[Tensor<1>]) -> Option<Vec<Tensor<1>>> {
    fn fold_all<T: Float + Element>(
        pieces: &[FlexTensor],
        fold: Fold<T>,
    ) -> Option<Vec<Tensor<1>>> {
        let slices = pieces.iter().map(FlexTensor::as_slice).collect::<Option<Vec<_>>>()?;
        Some(fold(&slices).into_iter().map(tensor).collect())
    }
    let pieces = pieces.iter().map(primitive).collect::<Option<Vec<_>>>()?;
    match pieces.first()?.dtype() {
        DType::F32 => fold_all(&pieces, (*FOLD_LIKE_FLEX)?),
        _ => fold_all::<f64>(&pieces, update::folded_squares::<_, 1>),
    }
}

/// The digest of `tensors`, if all are `f32`.
pub(crate) fn digest(tensors: impl Iterator<Item = Tensor<1>>) -> Option<Digest> {
    let in_order = |x: FlexTensor| if x.is_contiguous() { x } else { x.to_contiguous() };
    let of_f32 = |x: Tensor<1>| primitive(&x).filter(|_| x.dtype() == DType::F32).map(in_order);
    let tensors = tensors.map(of_f32).collect::<Option<Vec<_>>>()?;
    let slices = tensors.iter().map(FlexTensor::as_slice).collect::<Option<Vec<_>>>()?;
    Some(firebox_cpu::digest::digest(&slices))
}

type Fold<T> = fn(&[&[T]]) -> Vec<Vec<T>>;

/// The fold that has the bits of flex's `sum()`. flex adds up `f32` in eight vectors, whose width
/// depends on the processor and on Burn's features. So each width is tried on sample sums.
static FOLD_LIKE_FLEX: LazyLock<Option<Fold<f32>>> = LazyLock::new(|| {
    let values = Vec::from_iter((1..3000_u16).map(|i| f32::from(i).sqrt().fract()));
    let samples = Vec::from_iter((0..40).map(|i| &values[i * 41..]));
    let sum = |terms: Vec<f32>| tensor(terms).sum().into_scalar::<f32>();
    let expected = Vec::from_iter(samples.iter().map(|xs| sum(xs.iter().map(|x| x * x).collect())));
    let ways: [Fold<f32>; 3] = [
        update::folded_squares::<_, 128>,
        update::folded_squares::<_, 64>,
        update::folded_squares::<_, 32>,
    ];
    ways.into_iter().find(|fold| fold(&samples).into_iter().map(sum).eq(expected.iter().copied()))
});

fn primitive(x: &Tensor<1>) -> Option<FlexTensor> {
    matches!(x.dtype(), DType::F32 | DType::F64)
        .then(|| x.clone().try_into_primitive::<Flex>().ok())?
}

fn tensor<T: Element>(values: Vec<T>) -> Tensor<1> {
    let len = values.len();
    Tensor::from_data(TensorData::new(values, [len]), (&Device::flex(), T::dtype()))
}

#[cfg(test)]
mod tests {
    use burn::tensor::Distribution;

    use super::*;

    #[test]
    fn each_function_has_the_bits_of_burns_operations() {
        for dtype in [DType::F32, DType::F64] {
            for len in [1, 15, 127, 128, 1000, 70_001] {
                let draw = |len| {
                    Tensor::<1>::random(
                        [len],
                        Distribution::Normal(0.0, 1.0),
                        (&Device::flex(), dtype),
                    )
                };
                let (x, y, factor) = (draw(len), draw(len), draw(1));
                let data = |x: Option<Tensor<1>>| x.map(Tensor::into_data);
                assert_eq!(data(axpby(0.3, &x, 0.7, &y)), data(Some(x.clone() * 0.3 + y * 0.7)));
                assert_eq!(data(scale(&x, &factor)), data(Some(x.clone() * factor)));
                let folded =
                    folded_squares(std::slice::from_ref(&x)).map(|mut all| all.remove(0).sum());
                assert_eq!(data(folded), data(Some((x.clone() * x).sum())), "{len} of {dtype:?}");
            }
        }
    }
}
