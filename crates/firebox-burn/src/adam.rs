//! Adam in one pass over main memory, where Burn's makes a dozen.

use burn::optim::decay::{WeightDecay, WeightDecayConfig};
use burn::optim::{
    Adam, AdamConfig, AdamState, AdaptiveMomentumState, LearningRate, ModuleOptimizer, Optimizer,
};
use burn::tensor::{DType, Device, Tensor};
use firebox_core::{Backend, Record};
use multiversion::multiversion;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Burn;

/// The optimizer of `config.init()`, but several times as fast on a CPU.
///
/// It gives the same weights, bit for bit, and has the same state, so either one resumes a
/// checkpoint of the other. On a GPU, for other floats than `f32` and with AMSGrad, it is Burn's.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::LinearConfig, optim::AdamConfig, prelude::*};
/// use firebox_burn::{BurnModel, fused_adam};
///
/// let layer = LinearConfig::new(784, 10).init(&Device::flex().autodiff());
/// let model = BurnModel::new(layer, fused_adam(&AdamConfig::new().with_epsilon(1e-8)))?;
/// # }
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn fused_adam(config: &AdamConfig) -> ModuleOptimizer {
    let burns = config.init();
    let Some(settings) = Settings::of(config).filter(|settings| !settings.amsgrad) else {
        return burns;
    };
    let fused = ModuleOptimizer::from(FusedAdam { settings, unfused: config.build() });
    match burns.grad_clipping() {
        Some(clipping) => fused.with_grad_clipping(clipping.clone()),
        None => fused,
    }
}

/// The private fields of [`AdamConfig`]. A field that a later Burn adds must not be ignored.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    beta_1: f32,
    beta_2: f32,
    epsilon: f32,
    amsgrad: bool,
    weight_decay: Option<WeightDecayConfig>,
    #[serde(rename = "grad_clipping")]
    _clipping: IgnoredAny,
}

impl Settings {
    fn of(config: &AdamConfig) -> Option<Self> {
        Record::new().with("config", config).and_then(|record| record.get("config")).ok()
    }
}

/// Each operation and its order are Burn's, since the rounding must be too.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn update(settings: &Settings, rate: f32, time: i32, tensors: [&mut [f32]; 4]) {
    let [weights, means, squares, gradients] = tensors;
    let Settings { beta_1, beta_2, .. } = *settings;
    let root_of_bias = (1.0 - beta_2.powi(time)).sqrt();
    let unbias = root_of_bias / (1.0 - beta_1.powi(time));
    let epsilon = settings.epsilon * root_of_bias;
    let moments = means.iter_mut().zip(squares);
    for ((weight, &gradient), (mean, square)) in weights.iter_mut().zip(&*gradients).zip(moments) {
        *mean = *mean * beta_1 + gradient * (1.0 - beta_1);
        *square = *square * beta_2 + gradient * gradient * (1.0 - beta_2);
        *weight -= *mean * unbias / (square.sqrt() + epsilon) * rate;
    }
}

#[derive(Clone)]
struct FusedAdam {
    settings: Settings,
    unfused: Adam,
}

impl Optimizer for FusedAdam {
    type State<const D: usize> = AdamState<D>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        weights: Tensor<D>,
        mut gradients: Tensor<D>,
        state: Option<AdamState<D>>,
    ) -> (Tensor<D>, Option<AdamState<D>>) {
        let device = weights.device();
        let fits = |AdamState { momentum }: &AdamState<D>| {
            let all = [&weights, &gradients, &momentum.moment_1, &momentum.moment_2];
            all.iter().all(|x| x.dtype() == DType::F32 && x.dims() == weights.dims())
        };
        let momentum = match state {
            Some(state) if fits(&state) && Burn::new(&device).is_cpu() => state.momentum,
            state => return self.unfused.step(rate, weights, gradients, state),
        };
        if let Some(decay) = &self.settings.weight_decay {
            gradients = WeightDecay::new(decay).transform(gradients, weights.clone());
        }

        // flex hands a tensor's memory over, and takes it back, without a copy.
        let mut data =
            [weights, momentum.moment_1, momentum.moment_2, gradients].map(Tensor::into_data);
        #[expect(clippy::expect_used, reason = "their type was checked")]
        let floats = data.each_mut().map(|data| data.as_mut_slice().expect("f32 in main memory"));
        let time = momentum.time + 1;
        update(&self.settings, rate as f32, time as i32, floats);
        let [weights, moment_1, moment_2, _] =
            data.map(|data| Tensor::from_data(data, (&device, DType::F32)));
        (
            weights,
            Some(AdamState::new(AdaptiveMomentumState { time, moment_1, moment_2, ..momentum })),
        )
    }

    fn to_device<const D: usize>(state: AdamState<D>, device: &Device) -> AdamState<D> {
        Adam::to_device(state, device)
    }
}

#[cfg(test)]
mod tests {
    use burn::grad_clipping::GradientClippingConfig;

    use super::*;

    /// Otherwise all results would be right, and as slow as Burn's.
    #[test]
    fn the_settings_of_this_release_of_burn_are_understood() {
        let config = (AdamConfig::new().with_beta_1(0.3))
            .with_weight_decay(Some(WeightDecayConfig::new(0.2)))
            .with_grad_clipping(Some(GradientClippingConfig::Norm(1.0)));
        let read = Settings::of(&config).map(|s| (s.beta_1, s.weight_decay.map(|d| d.penalty)));
        assert_eq!(read, Some((0.3, Some(0.2))));
    }
}
