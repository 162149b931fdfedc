//! Adam and AdamW in one pass over main memory, where Burn's make a dozen.

use burn::optim::decay::{WeightDecay, WeightDecayConfig};
use burn::optim::{
    Adam, AdamConfig, AdamState, AdamW, AdamWConfig, AdamWState, AdaptiveMomentumState,
    LearningRate, ModuleOptimizer, Optimizer,
};
use burn::tensor::{DType, Device, Tensor};
use firebox_core::{Backend, Record};
use firebox_cpu::update::Adam as Kernel;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::Burn;

/// The optimizer of `config.init()`, but several times as fast on a CPU.
///
/// It gives the same weights, bit for bit, and has the same state, so either one resumes a
/// checkpoint of the other. On a GPU, for floats other than `f32`, and with AMSGrad, it runs Burn's own.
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
    let fuse = |settings| FusedAdam { settings, unfused: config.build() }.into();
    with_clipping_of(config.init(), Settings::fusable(config).map(fuse))
}

/// Like [`fused_adam`], for AdamW. With cautious weight decay, it also runs Burn's own.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::LinearConfig, optim::AdamWConfig, prelude::*};
/// use firebox_burn::{BurnModel, fused_adamw};
///
/// let layer = LinearConfig::new(784, 10).init(&Device::flex().autodiff());
/// let model = BurnModel::new(layer, fused_adamw(&AdamWConfig::new().with_weight_decay(0.1)))?;
/// # }
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn fused_adamw(config: &AdamWConfig) -> ModuleOptimizer {
    let fuse = |settings| FusedAdamW { settings, unfused: config.build() }.into();
    with_clipping_of(config.init(), Settings::fusable(config).map(fuse))
}

fn with_clipping_of(burns: ModuleOptimizer, fused: Option<ModuleOptimizer>) -> ModuleOptimizer {
    match (fused, burns.grad_clipping()) {
        (Some(fused), Some(clipping)) => fused.with_grad_clipping(clipping.clone()),
        (fused, _) => fused.unwrap_or(burns),
    }
}

/// The private fields of either config, read through serde. If a later Burn adds a field, reading
/// fails and Burn's own optimizer runs.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings<Decay> {
    beta_1: f32,
    beta_2: f32,
    epsilon: f32,
    amsgrad: bool,
    weight_decay: Decay,
    #[serde(default)]
    cautious_weight_decay: bool,
    #[serde(rename = "grad_clipping")]
    _clipping: IgnoredAny,
}

impl<Decay: DeserializeOwned> Settings<Decay> {
    fn fusable(config: &impl Serialize) -> Option<Self> {
        let read = Record::new().with("config", config).and_then(|record| record.get("config"));
        read.ok().filter(|settings: &Self| !settings.amsgrad && !settings.cautious_weight_decay)
    }

    /// Has `update` change the weights and both moments in place.
    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        [weights, gradients]: [Tensor<D>; 2],
        momentum: AdaptiveMomentumState<D>,
        update: impl FnOnce(Kernel, [&mut [f32]; 3], &[f32]),
    ) -> (Tensor<D>, AdaptiveMomentumState<D>) {
        let (device, time) = (weights.device(), momentum.time + 1);
        // flex hands a tensor's memory over, and takes it back, without a copy.
        let mut data =
            [weights, momentum.moment_1, momentum.moment_2, gradients].map(Tensor::into_data);
        #[expect(clippy::expect_used, reason = "their type was checked")]
        let [weights, means, squares, gradients] =
            data.each_mut().map(|data| data.as_mut_slice().expect("f32 in main memory"));
        let (betas, epsilon) = ([self.beta_1, self.beta_2], self.epsilon);
        let kernel = Kernel { betas, epsilon, rate: rate as f32, time: time as i32 };
        update(kernel, [weights, means, squares], gradients);
        let [weights, moment_1, moment_2, _] =
            data.map(|data| Tensor::from_data(data, (&device, DType::F32)));
        (weights, AdaptiveMomentumState { time, moment_1, moment_2, ..momentum })
    }
}

fn fits<const D: usize>(
    weights: &Tensor<D>,
    gradients: &Tensor<D>,
    momentum: &AdaptiveMomentumState<D>,
) -> bool {
    let all = [weights, gradients, &momentum.moment_1, &momentum.moment_2];
    all.iter().all(|x| x.dtype() == DType::F32 && x.dims() == weights.dims())
        && Burn::new(&weights.device()).is_cpu()
}

#[derive(Clone)]
struct FusedAdam {
    settings: Settings<Option<WeightDecayConfig>>,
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
        let momentum = match state {
            Some(state) if fits(&weights, &gradients, &state.momentum) => state.momentum,
            state => return self.unfused.step(rate, weights, gradients, state),
        };
        if let Some(decay) = &self.settings.weight_decay {
            gradients = WeightDecay::new(decay).transform(gradients, weights.clone());
        }
        let (weights, momentum) =
            self.settings.step(rate, [weights, gradients], momentum, Kernel::step);
        (weights, Some(AdamState::new(momentum)))
    }

    fn to_device<const D: usize>(state: AdamState<D>, device: &Device) -> AdamState<D> {
        Adam::to_device(state, device)
    }
}

#[derive(Clone)]
struct FusedAdamW {
    settings: Settings<f32>,
    unfused: AdamW,
}

impl Optimizer for FusedAdamW {
    type State<const D: usize> = AdamWState<D>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        weights: Tensor<D>,
        gradients: Tensor<D>,
        state: Option<AdamWState<D>>,
    ) -> (Tensor<D>, Option<AdamWState<D>>) {
        let momentum = match state {
            Some(state) if fits(&weights, &gradients, &state.momentum) => state.momentum,
            state => return self.unfused.step(rate, weights, gradients, state),
        };
        let kept = (1.0 - rate * f64::from(self.settings.weight_decay)) as f32;
        let (weights, momentum) =
            self.settings.step(rate, [weights, gradients], momentum, |kernel, state, gradients| {
                kernel.decoupled_step(state, gradients, kept);
            });
        (weights, Some(AdamWState::new(momentum)))
    }

    fn to_device<const D: usize>(state: AdamWState<D>, device: &Device) -> AdamWState<D> {
        AdamW::to_device(state, device)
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
        let read = Settings::<Option<WeightDecayConfig>>::fusable(&config);
        assert_eq!(
            read.map(|s| (s.beta_1, s.weight_decay.map(|d| d.penalty))),
            Some((0.3, Some(0.2)))
        );
        let read = Settings::<f32>::fusable(&AdamWConfig::new().with_weight_decay(0.2));
        assert_eq!(read.map(|settings| settings.weight_decay), Some(0.2));
    }
}
