use burn::nn::Dropout;
use burn::tensor::{Device, Tensor};
use firebox_cpu::dropout::Dropout as Mask;

use crate::bridge::{Values, draw_seed, record_one};
use crate::fallback::or_burns;
use crate::traits::Fast;
use crate::watch::{holding, watch};

/// The mask differs from Burn's, but also follows from the device's generator.
impl<const D: usize> Fast<Tensor<D>> for Dropout {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let call = watch(holding("Dropout", &self.training, 1), &[&input]);
        let kernels = Values::of(&input).map(|x| match draw_mask(self, &input.device()) {
            Some(mask) => {
                record_one(&input, (mask.apply(x.floats()), input.dims()), move |dy| mask.apply(dy))
            }
            None => input.clone(),
        });
        call.output(or_burns("Dropout", kernels, || self.forward(input)))
    }
}

/// A new mask, if `layer` drops anything on `device`.
pub(super) fn draw_mask(layer: &Dropout, device: &Device) -> Option<Mask> {
    let is_active = layer.training.is_enabled() && device.is_autodiff() && layer.prob != 0.0;
    is_active.then(|| Mask::new(layer.prob, draw_seed(device)))
}
