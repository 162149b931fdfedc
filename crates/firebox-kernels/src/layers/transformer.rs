//! Burn's transformer blocks, whose `forward` would call that of their parts.

use burn::nn::transformer::{PositionWiseFeedForward, TransformerEncoder, TransformerEncoderLayer};
use burn::tensor::Tensor;

use super::mask::AttentionMask;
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
        let attend = |x| self.dropout.fast(self.mha.fast(x, mask));
        let feed_forward = |x| self.dropout.fast(self.pwff.fast(x));
        // The sum is taken in the memory of its left side, which nothing else holds.
        call.output(if self.norm_first {
            // It is Burn that puts the second norm first.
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
