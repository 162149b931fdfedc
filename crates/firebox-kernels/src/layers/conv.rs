use burn::module::Param;
use burn::nn::conv::{Conv1d, Conv2d};
use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use burn::tensor::Tensor;
use firebox_cpu::batch_norm::Planes;
use firebox_cpu::conv::Conv;

use super::windows::{Slide, windows};
use crate::bridge::{Values, node, optional, record};
use crate::fallback::{MISFIT, Reason, or_burns, require};
use crate::half::narrowed;
use crate::traits::Fast;
use crate::watch::{holding, watch};

impl Fast<Tensor<3>> for Conv1d {
    type Output = Tensor<3>;

    fn fast(&self, input: Tensor<3>) -> Tensor<3> {
        let call = watch(holding("Conv1d", &self.weight, 1), &[&input]);
        let input = narrowed(input, self.weight.dtype());
        let slides = Slide::along(self.kernel_size, self.stride, self.dilation, &self.padding);
        let kernels = convolve(&input, &self.weight, self.bias.as_ref(), slides, self.groups);
        call.output(or_burns("Conv1d", kernels, || match self.groups > 1 && self.stride > 1 {
            true => in_two_dimensions(self).forward(input.unsqueeze_dim(2)).squeeze_dim(2),
            false => self.forward(input),
        }))
    }
}

/// The same convolution, of planes that are one row high. With groups and a stride, Burn 0.22's
/// `conv1d` gives the weights a wrong gradient if the last window leaves some of the input over.
fn in_two_dimensions(layer: &Conv1d) -> Conv2d {
    Conv2d {
        weight: Param::initialized(layer.weight.id, layer.weight.val().unsqueeze_dim(2)),
        bias: layer.bias.clone(),
        stride: [1, layer.stride],
        kernel_size: [1, layer.kernel_size],
        dilation: [1, layer.dilation],
        groups: layer.groups,
        padding: match layer.padding {
            PaddingConfig1d::Same => PaddingConfig2d::Same,
            PaddingConfig1d::Valid => PaddingConfig2d::Valid,
            PaddingConfig1d::Explicit(left, right) => PaddingConfig2d::Explicit(0, left, 0, right),
        },
    }
}

impl Fast<Tensor<4>> for Conv2d {
    type Output = Tensor<4>;

    fn fast(&self, input: Tensor<4>) -> Tensor<4> {
        let call = watch(holding("Conv2d", &self.weight, 1), &[&input]);
        let input = narrowed(input, self.weight.dtype());
        let slides = Slide::over(self.kernel_size, self.stride, self.dilation, &self.padding);
        let kernels = convolve(&input, &self.weight, self.bias.as_ref(), slides, self.groups);
        call.output(or_burns("Conv2d", kernels, || self.forward(input)))
    }
}

fn convolve<const D: usize>(
    input: &Tensor<D>,
    weight: &Param<Tensor<D>>,
    bias: Option<&Param<Tensor<1>>>,
    slides: [Slide; 2],
    groups: usize,
) -> Result<Tensor<D>, Reason> {
    let x = Values::of(input)?;
    let (weight, bias) = (weight.val(), bias.map(Param::val));
    let (sizes, given) = (weight.dims(), input.dims());
    let (w, b) = (Values::of(&weight)?, optional(bias.as_ref(), sizes[0])?);
    require(given[1] == sizes[1] * groups && sizes[0].is_multiple_of(groups), MISFIT)?;
    require(sizes[2..] == slides.map(|slide| slide.kernel)[4 - D..], MISFIT)?;
    let (windows, mut shape) = windows(slides, given, false)?;
    shape[1] = sizes[0];

    let conv =
        Conv { batch: given[0], groups, channels: sizes[1], filters: sizes[0] / groups, windows };
    let y = conv.forward(x.floats(), w.floats(), b.as_ref().map(Values::floats));
    let planes = Planes { channels: shape[1], area: shape[2..].iter().product() };
    let inputs = [node(input), node(&weight), bias.as_ref().and_then(node)];
    Ok(record(inputs, (y, shape), move |dy, [dx, dw, db]| {
        [
            dx.then(|| conv.input_gradient(w.floats(), dy)),
            dw.then(|| conv.weight_gradient(x.floats(), dy)),
            db.then(|| planes.sums(dy)),
        ]
    }))
}
