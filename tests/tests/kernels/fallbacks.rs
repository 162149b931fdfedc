//! Calls that no kernel takes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
use burn::nn::conv::Conv2dConfig;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::AdaptiveAvgPool2dConfig;
use burn::nn::{
    BatchNormConfig, DropoutConfig, EmbeddingConfig, LayerNormConfig, LinearConfig, RmsNormConfig,
};
use burn::prelude::*;
use burn::tensor::DType;
use firebox::kernels::gelu;
use firebox::kernels::{AttentionMask, Fast, FastAttention, FastLoss, attend, fallbacks};
use firebox_tests::warnings;

use crate::support::{Case, assert_close, device, turn};

fn calls(layer: &str, reason: &str) -> u64 {
    fallbacks()
        .iter()
        .filter(|f| f.layer == layer && f.reason.contains(reason))
        .map(|f| f.calls)
        .sum()
}

#[test]
fn an_option_without_a_kernel_is_burns_and_is_warned_of_once() {
    let _turn = turn();
    let (pool, x) = (
        AdaptiveAvgPool2dConfig::new([2, 3]).init(),
        Tensor::arange(0..35, &device()).float().reshape([1, 1, 5, 7]),
    );
    let (results, said) = warnings::during(|| [pool.fast(x.clone()), pool.fast(x.clone())]);
    assert_eq!(results[0].to_data(), pool.forward(x).into_data());
    assert_eq!(
        said,
        ["AdaptiveAvgPool2d falls back to Burn's own: only an output of size 1 has a kernel"]
    );
    assert_eq!(calls("AdaptiveAvgPool2d", "size 1"), 2);
}

#[test]
fn other_floats_are_burns() {
    let _turn = turn();
    let (before, x) =
        (calls("gelu", "not f32"), Tensor::<1>::from_data([0.5, -2.0], (&device(), DType::F64)));
    assert_eq!(gelu(x.clone()).into_data(), burn::tensor::activation::gelu(x).into_data());
    assert_eq!(calls("gelu", "not f32"), before + 1);

    // What stands in for the kernel of `attend` is firebox's own.
    let (dropout, padding) = (
        DropoutConfig::new(0.0).init(),
        Tensor::from_data([[true, false, false, true, false]; 2], &device()),
    );
    let mask = AttentionMask::new().causal().mask_pad(padding);
    let [wide, narrow] = [DType::F64, DType::F32].map(|dtype| {
        Case::PLAIN.run(&dropout, [2, 5, 6], |dropout, x| {
            let x = x.cast(dtype);
            attend(x.clone().narrow(1, 0, 3), x.clone().sin(), x.cos(), 2, &mask, dropout)
                .cast(DType::F32)
        })
    });
    assert_close(&narrow, &wide);
    assert_eq!(calls("attend", "not f32"), 1);
}

#[cfg(any(feature = "ndarray", feature = "wgpu"))]
#[test]
fn other_backends_give_burns_own_bits_without_a_warning() {
    use burn::nn::attention::generate_autoregressive_mask;
    use burn::nn::transformer::{TransformerEncoderConfig, TransformerEncoderInput};
    let _turn = turn();
    for (name, is_built) in
        [("ndarray", cfg!(feature = "ndarray")), ("wgpu", cfg!(feature = "wgpu"))]
    {
        let Some(device) = firebox_tests::devices::burn(name).map(Device::autodiff) else {
            is_built.then(|| firebox_tests::skip(name));
            continue;
        };
        let (encoder, before) = (
            TransformerEncoderConfig::new(8, 16, 2, 1).with_dropout(0.0).init(&device),
            calls("MultiHeadAttention", "not flex"),
        );
        let x = Tensor::arange(0..48, &device).float().sin().reshape([2, 3, 8]);
        let (ours, said) = warnings::during(|| {
            firebox::kernels::recompute(&encoder, x.clone(), |encoder, x| {
                encoder.fast(x, &AttentionMask::new().causal())
            })
        });
        let input =
            TransformerEncoderInput::new(x).mask_attn(generate_autoregressive_mask(2, 3, &device));
        assert!(ours.is_tracked());
        assert_eq!(ours.into_data(), encoder.forward(input).into_data(), "{name}");
        assert_eq!((calls("MultiHeadAttention", "not flex"), said), (before + 1, vec![]));
    }
}

#[test]
fn a_wrong_call_is_refused_in_burns_words() {
    fn refusal<T>(call: impl FnOnce() -> T) -> String {
        let panic = catch_unwind(AssertUnwindSafe(call)).err().unwrap();
        panic
            .downcast::<String>()
            .map_or_else(|other| other.downcast::<&str>().unwrap().to_string(), |text| *text)
    }
    macro_rules! refused_alike {
        ($($layer:expr => ($($input:expr),+);)+) => {$(
            let layer = $layer;
            assert_eq!(refusal(|| layer.fast($($input),+)), refusal(|| layer.forward($($input),+)));
        )+};
    }
    let (_turn, device) = (turn(), device());
    let ones = |shape: [usize; 4]| Tensor::<4>::ones(shape, &device);
    let (logits, loss) =
        (|| Tensor::<2>::ones([2, 3], &device), || CrossEntropyLossConfig::new().init(&device));
    refused_alike! {
        LinearConfig::new(3, 2).init(&device) => (ones([1, 1, 3, 2]));
        LayerNormConfig::new(3).init(&device) => (ones([1, 1, 3, 2]));
        RmsNormConfig::new(3).init(&device) => (ones([1, 1, 3, 2]));
        BatchNormConfig::new(3).init(&device) => (ones([3, 2, 3, 3]));
        Conv2dConfig::new([3, 2], [3, 3]).init(&device) => (ones([1, 2, 5, 5]));
        EmbeddingConfig::new(3, 2).init(&device) => (Tensor::<2, Int>::from_data([[0, 3]], &device));
        loss() => (logits(), Tensor::from_data([0, 1, 2], &device));
        loss() => (logits(), Tensor::from_data([0, 3], &device));
        loss() => (logits(), Tensor::from_data([0, -100], &device));
    }
    let (layer, x) =
        (MultiHeadAttentionConfig::new(4, 2).init(&device), Tensor::ones([1, 3, 4], &device));
    let padding = Tensor::from_data([[false; 2]], &device);
    assert_eq!(
        refusal(|| layer.fast(x.clone(), &AttentionMask::new().mask_pad(padding.clone()))),
        refusal(|| layer.forward(MhaInput::self_attn(x.clone()).mask_pad(padding.clone()))),
    );
}
