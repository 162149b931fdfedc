use burn::nn::attention::{
    MhaInput, MultiHeadAttention, MultiHeadAttentionConfig, generate_autoregressive_mask,
};
use burn::nn::transformer::{TransformerEncoderConfig, TransformerEncoderInput};
use burn::prelude::*;
use firebox::kernels::{AttentionMask, Fast, FastAttention, attend};
use proptest::prelude::*;

use crate::support::{Case, device, for_all, size};

/// A mask that hides this share of its elements. All is a row that may see nothing.
fn draw<const D: usize>(case: Case, shape: [usize; D], share: f64) -> Tensor<D, Bool> {
    let mut stream = case.stream("mask");
    let values = (0..shape.iter().product()).map(|_: usize| stream.uniform() < share);
    Tensor::from_data(TensorData::new(values.collect(), shape), &device())
}

fn share() -> impl Strategy<Value = Option<f64>> {
    prop::option::of(prop::sample::select(&[0.2, 0.9, 1.0]))
}

/// The same masks for both sides: ours, Burn's for padding, and Burn's for the rest.
fn masks(
    case: Case,
    shape @ [batch, queries, keys]: [usize; 3],
    (is_causal, padding, hidden): (bool, Option<f64>, Option<f64>),
) -> (AttentionMask, Option<Tensor<2, Bool>>, Option<Tensor<3, Bool>>) {
    let padding = padding.map(|share| draw(case, [batch, keys], share));
    let hidden = hidden.map(|share| draw(case, shape, share));
    let ours = if is_causal { AttentionMask::new().causal() } else { AttentionMask::new() };
    let ours = padding.iter().cloned().fold(ours, AttentionMask::mask_pad);
    let ours = hidden.iter().cloned().fold(ours, AttentionMask::mask_attn);
    let time = queries.max(keys);
    let later = is_causal.then(|| {
        generate_autoregressive_mask(batch, time, &device()).slice(s![
            ..,
            time - queries..,
            time - keys..
        ])
    });
    (ours, padding, later.into_iter().chain(hidden).reduce(Tensor::bool_or))
}

fn burns(
    layer: &MultiHeadAttention,
    input: MhaInput,
    pad: Option<Tensor<2, Bool>>,
    hidden: Option<Tensor<3, Bool>>,
) -> Tensor<3> {
    let input = pad.into_iter().fold(input, MhaInput::mask_pad);
    layer.forward(hidden.into_iter().fold(input, MhaInput::mask_attn)).context
}

#[test]
fn self_attention_agrees_with_burn() {
    // A masked score of -3 leaves hidden keys a weight.
    let masked_score = prop::sample::select(&[-1e4, -1e4, -1e9, -3.0]);
    let options =
        ([size(2), size(140), size(3), size(20)], (any::<bool>(), share(), share()), masked_score);
    for_all(120, options, |([batch, time, heads, width], masking, masked_score), case| {
        let layer = MultiHeadAttentionConfig::new(heads * width, heads).with_dropout(0.0);
        let (mask, padding, hidden) = masks(case, [batch, time, time], masking);
        case.check(
            &layer.with_min_float(masked_score).init(&device()),
            [batch, time, heads * width],
            |layer, x| layer.fast(x, &mask),
            |layer, x| burns(layer, MhaInput::self_attn(x), padding, hidden),
        );
    });
}

#[test]
fn attention_to_another_sequence_agrees_with_burn() {
    let options =
        ([size(2), size(90), size(90), size(3), size(20)], (any::<bool>(), share(), share()));
    for_all(60, options, |([batch, queries, keys, heads, width], masking), case| {
        let layer = MultiHeadAttentionConfig::new(heads * width, heads).with_dropout(0.0);
        let (mask, padding, hidden) = masks(case, [batch, queries, keys], masking);
        let split = |x: Tensor<3>| (x.clone().narrow(1, 0, queries), x.narrow(1, queries, keys));
        case.check(
            &layer.init(&device()),
            [batch, queries + keys, heads * width],
            |layer, x| {
                let (x, memory) = split(x);
                let (key, value) = (layer.key.fast(memory.clone()), layer.value.fast(memory));
                layer.output.fast(attend(
                    layer.query.fast(x),
                    key,
                    value,
                    heads,
                    &mask,
                    &layer.dropout,
                ))
            },
            |layer, x| {
                let (x, memory) = split(x);
                burns(layer, MhaInput::new(x, memory.clone(), memory), padding, hidden)
            },
        );
    });
}

#[test]
fn an_encoder_agrees_with_burn() {
    for_all(
        12,
        ([size(2), size(20)], (any::<bool>(), share(), share()), any::<bool>()),
        |([batch, time], masking, norm_first), case| {
            let encoder = TransformerEncoderConfig::new(24, 40, 2, 2)
                .with_dropout(0.0)
                .with_norm_first(norm_first);
            let (mask, padding, hidden) = masks(case, [batch, time, time], masking);
            case.check(
                &encoder.init(&device()),
                [batch, time, 24],
                |encoder, x| encoder.fast(x, &mask),
                |encoder, x| {
                    let input = padding
                        .into_iter()
                        .fold(TransformerEncoderInput::new(x), TransformerEncoderInput::mask_pad);
                    encoder
                        .forward(hidden.into_iter().fold(input, TransformerEncoderInput::mask_attn))
                },
            );
        },
    );
}
