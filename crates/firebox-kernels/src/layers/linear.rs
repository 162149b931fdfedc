use burn::nn::Linear;
use burn::tensor::{Tensor, module};
use firebox_core::internal::probe::Layer;
use firebox_cpu::{Matrix, linear as kernel};

use crate::bridge::{Values, node, optional, record};
use crate::fallback::{MISFIT, Reason, or_burns, require};
use crate::half::narrowed;
use crate::traits::Fast;
use crate::watch::{holding, watch};

impl<const D: usize> Fast<Tensor<D>> for Linear {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let call = watch(holding("Linear", &self.weight, 1), &[&input]);
        // The input is checked first: with a LoRA adapter, `weight.val()` costs a matrix product.
        let kernels = Values::of(&input).and_then(|x| {
            let bias = self.bias.as_ref().map(|bias| bias.val());
            apply((&input, x), &self.weight.val(), bias.as_ref())
        });
        call.output(or_burns("Linear", kernels, || {
            self.forward(narrowed(input, self.weight.dtype()))
        }))
    }
}

/// A fast form of `burn::tensor::module::linear`: `input` times `weight` of `[inputs, outputs]`.
///
/// A transposed weight is not copied, so this also serves a head that is tied to an embedding.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::EmbeddingConfig, prelude::*};
///
/// let device = Device::flex();
/// let embedding = EmbeddingConfig::new(100, 8).init(&device);
/// let hidden = Tensor::<3>::ones([2, 5, 8], &device);
/// let logits = firebox_kernels::project(hidden, embedding.weight.val().transpose(), None);
/// assert_eq!(logits.dims(), [2, 5, 100]);
/// # }
/// ```
///
/// # Panics
///
/// If the shapes do not fit each other, as Burn's `linear` does.
pub fn project<const D: usize>(
    input: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
) -> Tensor<D> {
    let call = watch(Layer::Function("project"), &[&input]);
    let kernels = Values::of(&input).and_then(|x| apply((&input, x), &weight, bias.as_ref()));
    call.output(or_burns("project", kernels, || {
        module::linear(narrowed(input, weight.dtype()), weight, bias)
    }))
}

fn apply<const D: usize>(
    (input, x): (&Tensor<D>, Values),
    weight: &Tensor<2>,
    bias: Option<&Tensor<1>>,
) -> Result<Tensor<D>, Reason> {
    let (mut shape, [inputs, outputs]) = (input.dims(), weight.dims());
    let (w, b) = (Values::of_matrix(weight)?, optional(bias, outputs)?);
    require(shape[D - 1] == inputs, MISFIT)?;
    shape[D - 1] = outputs;
    let y = kernel::forward(x.floats(), w.matrix(), b.as_ref().map(Values::floats));
    Ok(record(
        [node(input), node(weight), bias.and_then(node)],
        (y, shape),
        move |dy, [dx, dw, db]| {
            let x = Matrix::new(x.floats(), inputs);
            [
                dx.then(|| kernel::input_gradient(w.matrix(), dy)),
                dw.then(|| kernel::weight_gradient(x, Matrix::new(dy, outputs))),
                db.then(|| kernel::bias_gradient(dy, outputs)),
            ]
        },
    ))
}
