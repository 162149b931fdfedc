//! From Burn's tensors to slices, and back into its graph. Only this module knows Burn's extension API.
//!
//! A kernel reads its inputs as [`Values`], which fails unless they are `f32` or half floats on
//! flex, and computes its output in `f32`. [`record`] then makes that a tensor, whose backward pass is
//! a closure.

#[cfg_attr(not(feature = "flex"), path = "no_flex.rs")]
mod flex;

use burn::tensor::{DType, Device, Distribution, Shape, Tensor};

pub(crate) use self::flex::{Node, Values, record_values};
use crate::fallback::Reason;

/// Makes `output` the result of an operation on `inputs`.
///
/// `backward` takes the output's gradient, and a flag for each input that needs its own. It returns
/// the inputs' gradients in row-major order.
///
/// It must hold no tensor of the graph, which could then never be freed.
pub(crate) fn record<const D: usize, const N: usize>(
    inputs: [Option<Node>; N],
    (output, shape): (Vec<f32>, [usize; D]),
    backward: impl FnOnce(&[f32], [bool; N]) -> [Option<Vec<f32>>; N] + Send + 'static,
) -> Tensor<D> {
    record_with(inputs, Values::new(output, shape.into()), backward)
}

/// Like [`record`], for an output that the backward pass keeps too.
pub(crate) fn record_with<const D: usize, const N: usize>(
    inputs: [Option<Node>; N],
    output: Values,
    backward: impl FnOnce(&[f32], [bool; N]) -> [Option<Vec<f32>>; N] + Send + 'static,
) -> Tensor<D> {
    let shapes: [Option<Shape>; N] = inputs.each_ref().map(|input| input.as_ref().map(Node::shape));
    record_values(inputs, output, move |dy, wanted| {
        let mut shapes = shapes.into_iter();
        backward(dy.floats(), wanted).map(|gradient| {
            let shape = shapes.next().flatten();
            Some(Values::new(gradient?, shape?))
        })
    })
}

/// [`record`] for one input.
pub(crate) fn record_one<const D: usize, const E: usize>(
    input: &Tensor<D>,
    output: (Vec<f32>, [usize; E]),
    backward: impl FnOnce(&[f32]) -> Vec<f32> + Send + 'static,
) -> Tensor<E> {
    record([node(input)], output, |dy, _| [Some(backward(dy))])
}

#[expect(clippy::unnecessary_wraps, reason = "it stands beside optional inputs")]
pub(crate) fn node<const D: usize>(tensor: &Tensor<D>) -> Option<Node> {
    Some(Node::of(tensor))
}

/// The values of a tensor that may be absent, as a bias may. It must have `len` elements.
pub(crate) fn optional(tensor: Option<&Tensor<1>>, len: usize) -> Result<Option<Values>, Reason> {
    let values = tensor.map(Values::of).transpose()?;
    crate::fallback::require(tensor.is_none_or(|x| x.dims() == [len]), crate::fallback::MISFIT)?;
    Ok(values)
}

/// 64 bits from the device's generator, so that seeding the device repeats them.
pub(crate) fn draw_seed(device: &Device) -> u64 {
    let device = device.clone().without_autodiff();
    let draws = Tensor::<1>::random([3], Distribution::Default, (&device, DType::F32)).into_data();
    draws.iter::<f32>().fold(0, |seed, draw| seed << 22 ^ (draw * (1 << 22) as f32) as u64)
}
