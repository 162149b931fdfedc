//! Fast forms of the functions of the same names in `burn::tensor::activation`.

use burn::nn::activation::{Activation, Gelu, Relu, SiLU};
use burn::tensor::{AsIndex, Tensor, activation as burns};
use firebox_core::internal::probe::Layer;
use firebox_cpu::activation::Activation as Kernel;

use crate::bridge::{Values, node, record_with};
use crate::fallback::{MISFIT, Reason, or_burns};
use crate::traits::Fast;
use crate::watch::{plain, watch};

/// `max(x, 0)`.
pub fn relu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activate(Kernel::Relu, None, x)
}

/// GELU, by the error function.
pub fn gelu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activate(Kernel::Gelu, None, x)
}

/// GELU, by `tanh`.
pub fn gelu_approximate<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activate(Kernel::GeluTanh, None, x)
}

/// `x` times its sigmoid.
pub fn silu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    activate(Kernel::Silu, None, x)
}

/// The softmax along `dim`.
pub fn softmax<const D: usize>(x: Tensor<D>, dim: impl AsIndex) -> Tensor<D> {
    let call = watch(Layer::Function("softmax"), &[&x]);
    let kernels = dim.try_dim_index(D).map_err(|_| MISFIT).and_then(|dim| match dim == D - 1 {
        true => softmax_of_rows(&x),
        false => Ok(softmax_of_rows(&x.clone().swap_dims(dim, D - 1))?.swap_dims(dim, D - 1)),
    });
    call.output(or_burns("softmax", kernels, || burns::softmax(x, dim)))
}

/// `layer` is `None` if the function itself was called.
fn activate<const D: usize>(kernel: Kernel, layer: Option<Layer>, x: Tensor<D>) -> Tensor<D> {
    let (name, burns): (_, fn(Tensor<D>) -> Tensor<D>) = match kernel {
        Kernel::Relu => ("relu", burns::relu),
        Kernel::Gelu => ("gelu", burns::gelu),
        Kernel::GeluTanh => ("gelu_approximate", burns::gelu_approximate),
        Kernel::Silu => ("silu", burns::silu),
    };
    let call = watch(layer.unwrap_or(Layer::Function(name)), &[&x]);
    call.output(or_burns(name, apply(kernel, &x), || burns(x)))
}

fn apply<const D: usize>(kernel: Kernel, input: &Tensor<D>) -> Result<Tensor<D>, Reason> {
    let x = Values::of(input)?;
    let y = Values::new(kernel.forward(x.floats()), input.shape());
    // ReLU's gradient also follows from its output, which the next layer keeps anyway.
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
        activate(Kernel::Relu, Some(plain("Relu", self)), input)
    }
}

impl<const D: usize> Fast<Tensor<D>> for Gelu {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let kernel = if self.approximate { Kernel::GeluTanh } else { Kernel::Gelu };
        activate(kernel, Some(plain("Gelu", self)), input)
    }
}

impl<const D: usize> Fast<Tensor<D>> for SiLU {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        activate(Kernel::Silu, Some(plain("SiLU", self)), input)
    }
}

impl<const D: usize> Fast<Tensor<D>> for Activation {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        match self {
            Self::Relu(layer) => layer.fast(input),
            Self::Gelu(layer) => layer.fast(input),
            _ => {
                let call = watch(Layer::Function("activation"), &[&input]);
                let reason = Values::of(&input).and(Err("only ReLU and GELU have kernels"));
                call.output(or_burns("Activation", reason, || self.forward(input)))
            }
        }
    }
}
