//! Burn's transformer blocks, whose `forward` would call that of their parts.

use burn::nn::transformer::{PositionWiseFeedForward, TransformerEncoder, TransformerEncoderLayer};
use burn::tensor::Tensor;

use super::mask::AttentionMask;
use crate::half::narrowed;
use crate::traits::{Fast, FastAttention};
use crate::watch::{holding, watch};

impl<const D: usize> Fast<Tensor<D>> for PositionWiseFeedForward {
    type Output = Tensor<D>;

    fn fast(&self, input: Tensor<D>) -> Tensor<D> {
        let layer = holding("PositionWiseFeedForward", &self.linear_inner.weight, 2);
        let call = watch(layer, &[&input]);
        let hidden = self.activation.fast(self.linear_inner.fast(input));
        call.output(self.linear_outer.fast(self.dropout.fast(hidden)))
    }
}

impl FastAttention for TransformerEncoderLayer {
    fn fast(&self, x: Tensor<3>, mask: &AttentionMask) -> Tensor<3> {
        let call = watch(holding("TransformerEncoderLayer", &self.mha.query.weight, 3), &[&x]);
        // Both sides of a residual sum must have one type.
        let x = narrowed(x, self.mha.query.weight.dtype());
        let attend = |x| self.dropout.fast(self.mha.fast(x, mask));
        let feed_forward = |x| self.dropout.fast(self.pwff.fast(x));
        // The branch is the left side of each sum, so that Burn can add in its memory.
        call.output(if self.norm_first {
            // Burn's own layer also applies `norm_2` before `norm_1` here.
            let x = attend(self.norm_2.fast(x.clone())) + x;
            feed_forward(self.norm_1.fast(x.clone())) + x
        } else {
            let x = self.norm_1.fast(attend(x.clone()) + x);
            self.norm_2.fast(feed_forward(x.clone()) + x)
        })
    }
}

impl FastAttention for TransformerEncoder {
    fn fast(&self, input: Tensor<3>, mask: &AttentionMask) -> Tensor<3> {
        let Some(first) = self.layers.first() else { return input };
        let call = watch(holding("TransformerEncoder", &first.mha.query.weight, 5), &[&input]);
        call.output(self.layers.iter().fold(input, |x, layer| layer.fast(x, mask)))
    }
}

#[cfg(all(test, feature = "flex"))]
mod tests {
    use burn::module::{Module, ModuleMapper, Param};
    use burn::nn::transformer::TransformerEncoderConfig;
    use burn::tensor::{DType, Device, FloatDType};

    use super::*;

    struct ToHalf;

    impl ModuleMapper for ToHalf {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|weight| weight.cast(FloatDType::BF16))
        }
    }

    /// With `quiet_softmax`, the attention falls back to Burn.
    #[test]
    fn a_block_in_half_precision_takes_a_batch_in_f32() {
        let (device, mask) = (Device::flex(), AttentionMask::new());
        let batch = Tensor::<3>::ones([2, 3, 8], &device);
        for (norm_first, is_quiet) in [(false, false), (true, false), (false, true)] {
            let config = TransformerEncoderConfig::new(8, 16, 2, 1)
                .with_norm_first(norm_first)
                .with_quiet_softmax(is_quiet);
            let encoder = config.init(&device).map(&mut ToHalf);
            assert_eq!(encoder.fast(batch.clone(), &mask).dtype(), DType::BF16);
            assert_eq!(encoder.layers[0].mha.fast(batch.clone(), &mask).dtype(), DType::BF16);
        }
    }
}
