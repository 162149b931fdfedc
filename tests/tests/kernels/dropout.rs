use burn::nn::DropoutConfig;
use burn::prelude::*;
use burn::tensor::activation::softmax;
use firebox::kernels::{AttentionMask, Fast, attend};

use crate::support::{Case, device, for_all, size, turn};

#[test]
fn the_mask_follows_the_devices_seed_and_the_backward_pass_uses_it() {
    let _turn = turn();
    let (layer, device) = (DropoutConfig::new(0.25).init(), device());
    let mask = || {
        let ones = Tensor::<2>::ones([200, 201], &device).require_grad();
        let dropped = layer.fast(ones.clone());
        assert_eq!(
            ones.grad(&dropped.clone().sum().backward()).unwrap().into_data(),
            dropped.to_data()
        );
        dropped.into_data().as_slice::<f32>().unwrap().to_vec()
    };
    device.seed(1);
    let (first, second) = (mask(), mask());
    device.seed(1);
    assert!(mask() == first && first != second);
    assert!(first.iter().all(|&x| x == 0.0 || x == (1.0 / 0.75_f64) as f32));
    assert!((first.iter().sum::<f32>() / first.len() as f32 - 1.0).abs() < 0.02);
}

#[test]
fn nothing_is_dropped_in_evaluation_or_when_frozen() {
    let _turn = turn();
    let layer = DropoutConfig::new(0.5).init();
    for (layer, device) in [
        (layer.clone(), Device::flex()),
        (layer.clone().freeze(), device()),
        (layer.valid(), device()),
    ] {
        assert_eq!(layer.fast(Tensor::<1>::ones([64], &device)).min().into_scalar::<f32>(), 1.0);
    }
}

/// With equal scores and the identity for values, the output is the mask.
#[test]
fn attention_drops_the_same_weights_in_both_passes() {
    for_all(12, [size(2), size(80)], |[batch, time], case| {
        let (layer, device, shape) =
            (DropoutConfig::new(0.3).init(), device(), [batch, time, time]);
        let attend = |query, key, value, mask: &AttentionMask| {
            device.seed(case.seed);
            attend(query, key, value, 1, mask, &layer)
        };
        let (zeros, identity) =
            (Tensor::zeros(shape, &device), Tensor::<2>::eye(time, &device).expand(shape));
        let kept = attend(zeros.clone(), zeros, identity, &AttentionMask::new()) * time as f32;
        let mean: f32 = kept.clone().mean().into_scalar();
        assert!(
            time < 40 || (mean - 1.0).abs() < 0.1 && kept.clone().min().into_scalar::<f32>() == 0.0
        );

        let later = Tensor::<2, Bool>::tril_mask([time, time], 0, &device).unsqueeze();
        Case { poison: None, ..case }.check(
            &layer,
            shape,
            |_, x| attend(x.clone(), x.clone().sin(), x.cos(), &AttentionMask::new().causal()),
            |_, x| {
                let scores = x.clone().matmul(x.clone().sin().transpose()) / (time as f32).sqrt();
                (softmax(scores.mask_fill(later, -1e4), 2) * kept).matmul(x.cos())
            },
        );
    });
}
