use burn::module::{Content, DisplaySettings, ModuleDisplay, RunningState};
use burn::nn::{BatchNorm, LayerNorm, RmsNorm};
use burn::tensor::{Tensor, TensorData};
use firebox_cpu::batch_norm::{self, Planes, Statistics};
use firebox_cpu::layer_norm;

use crate::bridge::{Values, node, optional, record};
use crate::fallback::{MISFIT, Reason, or_burns, require};
use crate::half::narrowed;
use crate::traits::Fast;
use crate::watch::{holding, watch};

impl<const D: usize> Fast<Tensor<D>> for LayerNorm {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let call = watch(holding("LayerNorm", &self.gamma, 1), &[&input]);
        let beta = self.beta.as_ref().map(|beta| beta.val());
        let kernels =
            normalize_rows(&input, &self.gamma.val(), beta.as_ref(), true, || epsilon_of(self));
        call.output(or_burns("LayerNorm", kernels, || {
            self.forward(narrowed(input, self.gamma.dtype()))
        }))
    }
}

/// Burn keeps `epsilon` private, so it is read from the layer's display text.
fn epsilon_of(layer: &LayerNorm) -> Option<f64> {
    let shown = layer.custom_content(Content::new(DisplaySettings::new()))?.attributes;
    shown.iter().find(|attribute| attribute.name == "epsilon")?.value.trim().parse().ok()
}

impl<const D: usize> Fast<Tensor<D>> for RmsNorm {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let call = watch(holding("RmsNorm", &self.gamma, 1), &[&input]);
        let kernels = normalize_rows(&input, &self.gamma.val(), None, false, || Some(self.epsilon));
        call.output(or_burns("RmsNorm", kernels, || {
            self.forward(narrowed(input, self.gamma.dtype()))
        }))
    }
}

fn normalize_rows<const D: usize>(
    input: &Tensor<D>,
    gamma: &Tensor<1>,
    beta: Option<&Tensor<1>>,
    is_centred: bool,
    epsilon: impl FnOnce() -> Option<f64>,
) -> Result<Tensor<D>, Reason> {
    let (x, width) = (Values::of(input)?, input.dims()[D - 1]);
    let (g, b) = (Values::of(gamma)?, optional(beta, width)?);
    require(gamma.dims() == [width], MISFIT)?;
    let epsilon = epsilon().ok_or("this release of Burn does not show its epsilon")? as f32;
    let norm = layer_norm::LayerNorm { gamma: g.floats(), is_centred };
    let (y, moments) = norm.forward(x.floats(), b.as_ref().map(Values::floats), epsilon);
    Ok(record([node(input), node(gamma), beta.and_then(node)], (y, input.dims()), move |dy, _| {
        let norm = layer_norm::LayerNorm { gamma: g.floats(), is_centred };
        norm.backward(x.floats(), &moments, dy).map(Some)
    }))
}

impl<const D: usize> Fast<Tensor<D>> for BatchNorm {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let call = watch(holding("BatchNorm", &self.gamma, 1), &[&input]);
        call.output(or_burns("BatchNorm", normalize_channels(self, &input), || {
            self.forward(narrowed(input, self.gamma.dtype()))
        }))
    }
}

fn normalize_channels<const D: usize>(
    layer: &BatchNorm,
    input: &Tensor<D>,
) -> Result<Tensor<D>, Reason> {
    let (x, shape) = (Values::of(input)?, input.dims());
    let &[_, channels, ref rest @ ..] = &shape[..] else { return Err(MISFIT) };
    let planes = Planes { channels, area: rest.iter().product() };
    let trains = input.device().is_autodiff() && layer.training.is_enabled();
    let read =
        |tensor: &Tensor<1>| require(tensor.dims() == [channels], MISFIT).and(Values::of(tensor));
    // As in Burn's `forward`, the last step's pending update is applied only in training.
    let running =
        |state: &RunningState<_>| read(&if trains { state.value_sync() } else { state.value() });
    let (gamma, beta) = (layer.gamma.val(), layer.beta.val());
    let (g, b) = (read(&gamma)?, read(&beta)?);
    let (means, variances) = (running(&layer.running_mean)?, running(&layer.running_var)?);

    let statistics = match trains {
        true => planes.statistics(x.floats()),
        false => Statistics { means: means.floats().into(), variances: variances.floats().into() },
    };
    if trains {
        let blend = |old: Values, new: &[f32]| {
            let shares = [1.0 - layer.momentum, layer.momentum].map(|share| share as f32);
            let blend = firebox_cpu::update::axpby(shares[0], old.floats(), shares[1], new);
            let dtype = layer.running_mean.value().dtype();
            Tensor::from_data(TensorData::new(blend, [channels]), (&input.device(), dtype))
        };
        layer.running_mean.update(blend(means, &statistics.means));
        layer.running_var.update(blend(variances, &statistics.variances));
    }
    let norm = batch_norm::BatchNorm::new(planes, &statistics, g.floats(), layer.epsilon as f32);
    let y = norm.forward(x.floats(), b.floats());
    Ok(record([node(input), node(&gamma), node(&beta)], (y, shape), move |dy, [dx, dg, db]| {
        let sums = (trains || dg || db).then(|| norm.parameter_gradients(x.floats(), dy));
        let own = sums.as_ref().filter(|_| trains).map(|(dg, db)| (&dg[..], &db[..]));
        let dx = dx.then(|| norm.input_gradient(x.floats(), dy, own));
        let (dg, db) = sums.unzip();
        [dx, dg, db]
    }))
}
