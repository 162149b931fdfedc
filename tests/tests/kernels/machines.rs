//! Thread counts and instruction sets, each in a process of its own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use burn::nn::activation::Gelu;
use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig, generate_autoregressive_mask};
use burn::nn::conv::Conv2dConfig;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{AdaptiveAvgPool2dConfig, AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{
    BatchNormConfig, DropoutConfig, EmbeddingConfig, LayerNormConfig, LinearConfig, PaddingConfig2d,
};
use firebox::kernels::softmax;
use firebox::kernels::{AttentionMask, Fast, FastAttention, FastLoss, instruction_set};

use crate::layers::indices;
use crate::support::{Case, check, device, turn};

/// Every kernel, on enough elements for many tasks. It prints a hash of all results.
#[test]
fn large_tensors_agree_with_burn() {
    let (_turn, device, case) = (turn(), device(), Case::PLAIN);
    let conv = |channels, groups| {
        Conv2dConfig::new(channels, [3, 3])
            .with_groups(groups)
            .with_padding(PaddingConfig2d::Same)
            .init(&device)
    };
    let (loss, targets) = (CrossEntropyLossConfig::new().init(&device), indices(case, [130], 500));
    let (attention, causal) = (MultiHeadAttentionConfig::new(40, 2), AttentionMask::new().causal());
    let (ids, planes) = (indices(case, [9, 70], 700), [5, 7, 45, 41]);
    let seeded = |forward: &dyn Fn() -> _| {
        device.seed(0);
        forward()
    };
    let results = [
        check!(case, LinearConfig::new(270, 250).init(&device), [530, 270]),
        check!(case, conv([7, 6], 1), planes),
        check!(case, conv([7, 7], 7), planes),
        check!(case, conv([40, 24], 1), [1, 40, 17, 19]),
        check!(case, Conv2dConfig::new([7, 9], [1, 1]).init(&device), planes),
        check!(case, MaxPool2dConfig::new([2, 2]).init(), planes),
        check!(case, AvgPool2dConfig::new([3, 2]).init(), planes),
        check!(case, AdaptiveAvgPool2dConfig::new([1, 1]).init(), planes),
        check!(case, BatchNormConfig::new(7).init(&device), planes),
        check!(case, LayerNormConfig::new(41).init(&device), planes),
        check!(case, Gelu::new(), planes),
        case.check(
            &Gelu::new(),
            planes,
            |_, x| softmax(x, 3),
            |_, x| burn::tensor::activation::softmax(x, 3),
        ),
        case.check(
            &Gelu::new(),
            [130, 500],
            |_, x| loss.fast(x, targets.clone()),
            |_, x| loss.forward(x, targets.clone()),
        ),
        case.check(
            &EmbeddingConfig::new(700, 70).init(&device),
            [1],
            |table, _| table.fast(ids.clone()),
            |table, _| table.forward(ids.clone()),
        ),
        case.check(
            &attention.clone().with_dropout(0.0).init(&device),
            [2, 300, 40],
            |layer, x| layer.fast(x, &causal),
            |layer, x| {
                layer
                    .forward(
                        MhaInput::self_attn(x)
                            .mask_attn(generate_autoregressive_mask(2, 300, &device)),
                    )
                    .context
            },
        ),
        case.run(&attention.init(&device), [3, 70, 40], |layer, x| {
            seeded(&|| layer.fast(x.clone(), &causal))
        }),
        case.run(&DropoutConfig::new(0.5).init(), [5, 99, 99], |layer, x| {
            seeded(&|| layer.fast(x.clone()))
        }),
    ];
    let mut hash = DefaultHasher::new();
    results.iter().flatten().for_each(|(_, data)| data.as_bytes().hash(&mut hash));
    println!("\nhash {} {:x}", instruction_set(), hash.finish());
}

/// Runs the tests that match `filter`, and returns the instruction set and the hash that they print.
fn rerun(filter: &str, simd: &str, threads: usize) -> (String, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([filter, "--nocapture"])
        .env("FIREBOX_SIMD", simd)
        .env("RAYON_NUM_THREADS", threads.to_string());
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{simd}: {text}{}", String::from_utf8_lossy(&output.stderr));
    let (used, hash) =
        text.lines().find_map(|line| line.strip_prefix("hash ")?.split_once(' ')).unwrap();
    (used.into(), hash.into())
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let results = [1, 2, 3, 16].map(|threads| rerun("large_tensors", instruction_set(), threads));
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
}

#[test]
fn each_slower_instruction_set_passes_too_and_avx2_has_the_bits_of_avx512() {
    let all = ["avx512", "avx2", "portable"];
    let best = instruction_set();
    for simd in all.into_iter().skip_while(|&simd| simd != best).skip(1) {
        let (used, hash) = rerun("with_burn", simd, 2);
        assert_eq!(used, simd);
        if simd == "avx2" {
            assert_eq!(hash, rerun("large_tensors", best, 2).1);
        }
    }
}
