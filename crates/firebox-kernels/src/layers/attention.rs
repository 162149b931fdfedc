use burn::nn::Dropout;
use burn::nn::attention::{MhaInput, MultiHeadAttention};
use burn::tensor::{Bool, Tensor, activation};
use firebox_core::internal::probe::Layer;
use firebox_cpu::attention::Attention;

use super::dropout::draw_mask;
use super::mask::AttentionMask;
use crate::bridge::{Values, node, record};
use crate::fallback::{MISFIT, Reason, or_burns, require};
use crate::half::narrowed;
use crate::traits::{Fast, FastAttention};
use crate::watch::{holding, watch};

/// The default of Burn's `MultiHeadAttentionConfig::min_float`.
const MASKED_SCORE: f64 = -1e4;

impl FastAttention for MultiHeadAttention {
    fn fast(&self, input: Tensor<3>, mask: &AttentionMask) -> Tensor<3> {
        let call = watch(holding("MultiHeadAttention", &self.query.weight, 2), &[&input]);
        let [_, time, features] = input.dims();
        let kernels = Values::of(&input).and_then(|_| {
            require(!self.quiet_softmax, "`quiet_softmax` has no kernel")?;
            require(features == self.d_model && features == self.n_heads * self.d_k, MISFIT)?;
            let inputs =
                [&self.query, &self.key, &self.value].map(|layer| layer.fast(input.clone()));
            let heads = Heads {
                count: self.n_heads,
                mask,
                masked_score: self.min_float,
                dropout: &self.dropout,
            };
            Ok(self.output.fast(heads.by_kernel(&inputs)?))
        });
        call.output(or_burns("MultiHeadAttention", kernels, || {
            let input = narrowed(input, self.query.weight.dtype());
            let hidden = mask.by_query([time, time], &input.device());
            let input =
                mask.padding.iter().cloned().fold(MhaInput::self_attn(input), MhaInput::mask_pad);
            self.forward(hidden.into_iter().fold(input, MhaInput::mask_attn)).context
        }))
    }
}

/// The core of Burn's `MultiHeadAttention`, for a block with projections of its own, or one that attends
/// to another sequence.
///
/// The queries, the keys, the values and the result are `[batch, time, heads * width]`.
///
/// ```
/// # #[cfg(feature = "flex")] {
/// use burn::{nn::DropoutConfig, prelude::*};
/// use firebox_kernels::{AttentionMask, attend};
///
/// let device = Device::flex();
/// let (query, memory) = (Tensor::<3>::ones([1, 2, 8], &device), Tensor::<3>::ones([1, 5, 8], &device));
/// let dropout = DropoutConfig::new(0.1).init();
/// let context = attend(query, memory.clone(), memory, 2, &AttentionMask::new(), &dropout);
/// assert_eq!(context.dims(), [1, 2, 8]);
/// # }
/// ```
///
/// # Panics
///
/// If the shapes do not fit each other, as Burn's operations do.
pub fn attend(
    query: Tensor<3>,
    key: Tensor<3>,
    value: Tensor<3>,
    heads: usize,
    mask: &AttentionMask,
    dropout: &Dropout,
) -> Tensor<3> {
    let heads = Heads { count: heads, mask, masked_score: MASKED_SCORE, dropout };
    let call = watch(Layer::Function("attend"), &[&query, &key, &value]);
    let inputs = [query, key, value];
    call.output(or_burns("attend", heads.by_kernel(&inputs), || heads.by_burn(inputs)))
}

struct Heads<'a> {
    count: usize,
    mask: &'a AttentionMask,
    masked_score: f64,
    dropout: &'a Dropout,
}

impl Heads<'_> {
    fn by_kernel(
        &self,
        inputs @ [query, key, value]: &[Tensor<3>; 3],
    ) -> Result<Tensor<3>, Reason> {
        let values = [Values::of(query)?, Values::of(key)?, Values::of(value)?];
        let (shape @ [batch, queries, features], keys) = (query.dims(), key.dims()[1]);
        require(key.dims() == [batch, keys, features] && value.dims() == key.dims(), MISFIT)?;
        require(features.is_multiple_of(self.count), MISFIT)?;
        let attention = Attention {
            batch,
            heads: self.count,
            width: features / self.count,
            queries,
            keys,
            is_causal: self.mask.is_causal,
            padding: flags(self.mask.padding.as_ref(), [batch, keys])?,
            hidden: flags(self.mask.hidden.as_ref(), [batch, queries, keys])?,
            masked_score: self.masked_score as f32,
            dropout: draw_mask(self.dropout, &query.device()),
        };
        let y = attention.forward(values.each_ref().map(Values::floats));
        Ok(record(inputs.each_ref().map(node), (y, shape), move |dy, _| {
            attention.backward(values.each_ref().map(Values::floats), dy).map(Some)
        }))
    }

    fn by_burn(&self, inputs: [Tensor<3>; 3]) -> Tensor<3> {
        let [query, key, value] = inputs.map(|x| {
            let [batch, time, features] = x.dims();
            x.reshape([batch, time, self.count, features / self.count.max(1)]).swap_dims(1, 2)
        });
        let ([_, _, queries, width], [_, _, keys, _]) = (query.dims(), key.dims());
        let padding = self.mask.padding.clone().map(|padding| padding.unsqueeze_dim(1));
        let masks = padding.into_iter().chain(self.mask.by_query([queries, keys], &query.device()));
        let scores = query.matmul(key.transpose()).div_scalar((width as f32).sqrt());
        let scores =
            masks.fold(scores, |all, mask| all.mask_fill(mask.unsqueeze_dim(1), self.masked_score));
        let weights = self.dropout.forward(activation::softmax(scores, 3));
        weights.matmul(value).swap_dims(1, 2).flatten(2, 3)
    }
}

/// The elements of a mask. As in Burn, a mask for one sequence applies to the whole batch.
fn flags<const D: usize>(
    mask: Option<&Tensor<D, Bool>>,
    shape: [usize; D],
) -> Result<Option<Vec<bool>>, Reason> {
    let Some(mask) = mask else { return Ok(None) };
    let given = mask.dims();
    require(given[1..] == shape[1..] && [1, shape[0]].contains(&given[0]), MISFIT)?;
    Ok(Some(Vec::from_iter(mask.to_data().iter::<bool>()).repeat(shape[0] / given[0])))
}
