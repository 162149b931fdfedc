//! Fast forms of the functions of the same names in `burn::tensor::activation`.

use burn::nn::activation::{Activation, Gelu, Relu, SiLU};
use burn::tensor::{AsIndex, Tensor, activation as burns};
use firebox_cpu::activation::Activation as Kernel;

use crate::bridge::{Values, node, record_with};
use crate::fallback::{MISFIT, Reason, or_burns};
use crate::traits::Fast;

/// `max(x, 0)`.
pub fn relu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    or_burns("relu", apply(Kernel::Relu, &x), || burns::relu(x))
}

/// GELU, by the error function.
pub fn gelu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    or_burns("gelu", apply(Kernel::Gelu, &x), || burns::gelu(x))
}

/// GELU, by `tanh`.
pub fn gelu_approximate<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    or_burns("gelu_approximate", apply(Kernel::GeluTanh, &x), || burns::gelu_approximate(x))
}

/// `x` times its sigmoid.
pub fn silu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    or_burns("silu", apply(Kernel::Silu, &x), || burns::silu(x))
}

/// The softmax along `dim`.
pub fn softmax<const D: usize>(x: Tensor<D>, dim: impl AsIndex) -> Tensor<D> {
    let kernels = dim.try_dim_index(D).map_err(|_| MISFIT).and_then(|dim| match dim == D - 1 {
        true => softmax_of_rows(&x),
        false => Ok(softmax_of_rows(&x.clone().swap_dims(dim, D - 1))?.swap_dims(dim, D - 1)),
    });
    or_burns("softmax", kernels, || burns::softmax(x, dim))
}

fn apply<const D: usize>(kernel: Kernel, input: &Tensor<D>) -> Result<Tensor<D>, Reason> {
    let x = Values::of(input)?;
    let y = Values::new(kernel.forward(x.floats()), input.shape());
    // The next layer keeps the output anyway.
    let kept = if matches!(kernel, Kernel::Relu) { y.clone() } else { x };
    Ok(record_with([node(input)], y, move |dy, _| [Some(kernel.backward(kept.floats(), dy))]))
}

fn softmax_of_rows<const D: usize>(input: &Tensor<D>) -> Result<Tensor<D>, Reason> {
    use firebox_cpu::softmax::{backward, forward};
    let (x, width) = (Values::of(input)?, input.dims()[D - 1]);
    let y = Values::new(forward(x.floats(), width), input.shape());
    Ok(record_with([node(input)], y.clone(), move |dy, _| [Some(backward(y.floats(), dy, width))]))
}

impl<const D: usize> Fast<Tensor<D>> for Relu {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        relu(input)
    }
}

impl<const D: usize> Fast<Tensor<D>> for Gelu {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        if self.approximate { gelu_approximate(input) } else { gelu(input) }
    }
}

impl<const D: usize> Fast<Tensor<D>> for SiLU {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        silu(input)
    }
}

impl<const D: usize> Fast<Tensor<D>> for Activation {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        match self {
            Self::Relu(layer) => layer.fast(input),
            Self::Gelu(layer) => layer.fast(input),
            _ => {
                let reason = Values::of(&input).and(Err("only ReLU and GELU have kernels"));
                or_burns("Activation", reason, || self.forward(input))
            }
        }
    }
}
