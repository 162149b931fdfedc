use burn::tensor::{Bool, Device, Tensor};

/// The keys that a query must not see. As in Burn, `true` hides a key.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::transformer::TransformerEncoderConfig, prelude::*};
/// use firebox_kernels::{AttentionMask, FastAttention};
///
/// let device = Device::flex();
/// let layers = TransformerEncoderConfig::new(8, 16, 2, 1).init(&device);
/// let is_padding = Tensor::<2, Bool>::from_data([[false, false, true]], &device);
/// let mask = AttentionMask::new().causal().mask_pad(is_padding);
/// assert_eq!(layers.fast(Tensor::ones([1, 3, 8], &device), &mask).dims(), [1, 3, 8]);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct AttentionMask {
    pub(super) is_causal: bool,
    pub(super) padding: Option<Tensor<2, Bool>>,
    pub(super) hidden: Option<Tensor<3, Bool>>,
}

impl AttentionMask {
    /// Hides nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hides later keys, which saves part of the work. The last query sees all keys.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Hides keys of `[batch, keys]` from all queries.
    #[must_use]
    pub fn mask_pad(self, padding: Tensor<2, Bool>) -> Self {
        Self { padding: Some(padding), ..self }
    }

    /// Hides keys of `[batch, queries, keys]`.
    #[must_use]
    pub fn mask_attn(self, hidden: Tensor<3, Bool>) -> Self {
        Self { hidden: Some(hidden), ..self }
    }

    /// The causal mask and that of `mask_attn` in one tensor, as Burn's attention takes them.
    pub(super) fn by_query(
        &self,
        [queries, keys]: [usize; 2],
        device: &Device,
    ) -> Option<Tensor<3, Bool>> {
        if !self.is_causal {
            return self.hidden.clone();
        }
        let later =
            Tensor::<2, Bool>::tril_mask([queries, keys], keys as i64 - queries as i64, device);
        let later = later.unsqueeze::<3>();
        Some(match self.hidden.clone() {
            Some(hidden) => later.expand(hidden.dims()).bool_or(hidden),
            None => later,
        })
    }
}
