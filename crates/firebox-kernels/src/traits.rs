use burn::tensor::{Int, Tensor};

use crate::layers::mask::AttentionMask;

/// A layer that has a faster `forward`.
pub trait Fast<Input> {
    /// What `forward` returns.
    type Output;

    /// The layer's `forward`, by a kernel if there is one.
    ///
    /// # Panics
    ///
    /// Where `forward` does, as for an input of the wrong shape.
    fn fast(&self, input: Input) -> Self::Output;
}

/// A layer with self-attention that has a faster `forward`.
pub trait FastAttention {
    /// The output for `input` of `[batch, time, features]`. The weights of the attention are not kept.
    ///
    /// # Panics
    ///
    /// Where `forward` does, as for an input or a mask of the wrong shape.
    fn fast(&self, input: Tensor<3>, mask: &AttentionMask) -> Tensor<3>;
}

/// A loss that has a faster `forward`.
pub trait FastLoss {
    /// The loss's `forward`, by a kernel if there is one.
    ///
    /// # Panics
    ///
    /// Where `forward` does, as for a target that is no class.
    fn fast(&self, logits: Tensor<2>, targets: Tensor<1, Int>) -> Tensor<1>;
}
