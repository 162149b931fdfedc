use burn::tensor::{Int, Tensor};

use crate::layers::mask::AttentionMask;

/// A layer that has a faster `forward`. The [crate's page](crate) has an example.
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

/// A layer with self-attention that has a faster `forward`. [`AttentionMask`] has an example.
pub trait FastAttention {
    /// The output for `input` of `[batch, time, features]`. The weights of the attention are not kept.
    ///
    /// # Panics
    ///
    /// Where `forward` does, as for an input or a mask of the wrong shape.
    fn fast(&self, input: Tensor<3>, mask: &AttentionMask) -> Tensor<3>;
}

/// A loss that has a faster `forward`.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::loss::CrossEntropyLossConfig, prelude::*};
/// use firebox_kernels::FastLoss;
///
/// let device = Device::flex();
/// let loss = CrossEntropyLossConfig::new().init(&device);
/// let logits = Tensor::<2>::zeros([2, 3], &device);
/// let targets = Tensor::<1, Int>::from_data([0, 2], &device);
/// assert!((loss.fast(logits, targets).into_scalar::<f32>() - 3f32.ln()).abs() < 1e-5);
/// # }
/// ```
pub trait FastLoss {
    /// The loss's `forward`, by a kernel if there is one.
    ///
    /// # Panics
    ///
    /// Where `forward` does, as for a target that is no class.
    fn fast(&self, logits: Tensor<2>, targets: Tensor<1, Int>) -> Tensor<1>;
}
