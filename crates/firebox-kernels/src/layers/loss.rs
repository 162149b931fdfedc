use burn::nn::loss::{CrossEntropyLoss, CrossEntropyLossConfig};
use burn::tensor::{FloatDType, Int, Tensor, TensorData};
use firebox_core::internal::probe::Layer;
use firebox_cpu::cross_entropy::{CrossEntropy, Target};

use super::embedding::indices_below;
use crate::bridge::{Values, optional, record_one};
use crate::fallback::{MISFIT, Reason, or_burns, require};
use crate::half::is_half;
use crate::traits::FastLoss;
use crate::watch::{watch, watch_targets};

impl FastLoss for CrossEntropyLoss {
    fn fast(&self, logits: Tensor<2>, targets: Tensor<1, Int>) -> Tensor<1> {
        let call = watch(Layer::Function("cross_entropy"), &[&logits]);
        watch_targets(&targets);
        // A mean over the batch needs more digits, and a scaled loss more range, than half floats have.
        let is_narrow = is_half(logits.dtype()) && self.weights.iter().all(|w| !is_half(w.dtype()));
        let logits = if is_narrow { logits.cast(FloatDType::F32) } else { logits };
        let kernels = cross_entropy(self, &logits, &targets);
        call.output(or_burns("CrossEntropyLoss", kernels, || self.forward(logits, targets)))
    }
}

/// What a classifier's step gives `Fit`: the mean cross-entropy, the logits, and the true classes.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::prelude::*;
///
/// let logits = Tensor::<2>::zeros([3, 2], &Device::flex());
/// let (loss, _logits, _classes) = firebox_kernels::classification(logits, [0, 1, 1]);
/// assert!((loss.into_scalar::<f32>() - std::f32::consts::LN_2).abs() < 1e-6);
/// # }
/// ```
///
/// # Panics
///
/// Unless each row of `logits` has one class, and that is among its columns. Burn's loss does too.
pub fn classification(
    logits: Tensor<2>,
    classes: impl IntoIterator<Item = usize>,
) -> (Tensor<1>, Tensor<2>, Tensor<1, Int>) {
    let ([_, count], device) = (logits.dims(), logits.device());
    let checked = |class: usize| {
        assert!(class < count, "a sample has the class {class}, but the model has {count}, from 0");
        class as i64
    };
    let classes = Vec::from_iter(classes.into_iter().map(checked));
    let targets = Tensor::from_data(TensorData::from(&classes[..]), &device);
    let loss = CrossEntropyLossConfig::new().init(&device).fast(logits.clone(), targets.clone());
    (loss, logits, targets)
}

fn cross_entropy(
    loss: &CrossEntropyLoss,
    logits: &Tensor<2>,
    targets: &Tensor<1, Int>,
) -> Result<Tensor<1>, Reason> {
    let (x, [rows, classes]) = (Values::of(logits)?, logits.dims());
    require(loss.logits, "probabilities have no kernel")?;
    require(targets.dims() == [rows], MISFIT)?;
    if let Some(weights) = &loss.weights {
        require(loss.smoothing.is_none(), "class weights with smoothing have no kernel")?;
        require(!weights.is_tracked(), "class weights that train have no kernel")?;
    }
    let weights = optional(loss.weights.as_ref(), classes)?;
    let target = |class: usize| {
        let is_ignored = loss.pad_tokens.as_ref().is_some_and(|pads| pads.contains(&class));
        let weight = weights.as_ref().map_or(1.0, |weights| weights.floats()[class]);
        Target { class, weight: (!is_ignored).then_some(weight) }
    };
    let targets = indices_below(targets, classes)?.into_iter().map(target).collect();
    let pass = CrossEntropy::forward(x.floats(), targets, loss.smoothing.unwrap_or(0.0));
    Ok(record_one(logits, (vec![pass.loss], [1]), move |dy| pass.backward(x.floats(), dy[0])))
}

#[cfg(all(test, feature = "flex"))]
#[test]
#[should_panic = "a sample has the class 2, but the model has 2, from 0"]
fn a_class_that_the_model_lacks_is_named() {
    let _ = classification(Tensor::zeros([1, 2], &burn::prelude::Device::flex()), [2]);
}
