//! `fused_adam` and `fused_adamw` against Burn's own.

use burn::grad_clipping::GradientClippingConfig;
use burn::module::Param;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::{AdamConfig, AdamWConfig, GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::{DType, Distribution};
use firebox::burn::{BurnModel, fused_adam, fused_adamw};
use firebox::{Model, Persist, Weights};

use crate::Subject;
use crate::burn::{Net, OnDevice};

fn model(subject: &OnDevice, optimizer: ModuleOptimizer) -> BurnModel<Net> {
    subject.0.seed(0);
    BurnModel::new(Net::new(&subject.0), optimizer).unwrap()
}

fn train(subject: &OnDevice, model: &mut BurnModel<Net>, steps: std::ops::Range<u64>) {
    for step in steps {
        subject.0.seed(step);
        let gradients = model.backward(subject.loss(model, step % 3)).unwrap();
        model.step(0.1 / (1 + step) as f64, gradients).unwrap();
    }
}

fn on_each_cpu(check: impl Fn(&OnDevice)) {
    #[cfg(feature = "flex")]
    crate::run(|| OnDevice::open("flex"), &check);
    #[cfg(feature = "ndarray")]
    crate::run(|| OnDevice::open("ndarray"), &check);
}

/// The fused optimizer, and Burn's.
type Pair = [ModuleOptimizer; 2];

fn adam(config: &AdamConfig) -> Pair {
    [fused_adam(config), config.init()]
}

fn adamw(config: &AdamWConfig) -> Pair {
    [fused_adamw(config), config.init()]
}

#[test]
fn each_setting_gives_the_bits_of_burns_optimizer() {
    let (plain, decoupled) = (AdamConfig::new, AdamWConfig::new);
    let by_norm = || Some(GradientClippingConfig::Norm(0.01));
    on_each_cpu(|subject| {
        let pairs = [
            adam(&plain()),
            adam(&plain().with_beta_1(0.3).with_beta_2(0.7).with_epsilon(1e-2)),
            adam(&plain().with_weight_decay(Some(WeightDecayConfig::new(0.2)))),
            adam(&plain().with_grad_clipping(by_norm())),
            adam(&plain().with_grad_clipping(Some(GradientClippingConfig::Value(0.01)))),
            adam(&plain().with_beta_2(0.5).with_amsgrad(true)),
            adamw(&decoupled()),
            adamw(&decoupled().with_beta_1(0.3).with_beta_2(0.7).with_epsilon(1e-2)),
            adamw(&decoupled().with_weight_decay(0.0)),
            adamw(&decoupled().with_weight_decay(0.3).with_grad_clipping(by_norm())),
            adamw(&decoupled().with_weight_decay(0.3).with_cautious_weight_decay(true)),
            adamw(&decoupled().with_beta_2(0.5).with_amsgrad(true)),
        ];
        for (index, pair) in pairs.into_iter().enumerate() {
            let [fused, burns] = pair.map(|optimizer| {
                let mut model = model(subject, optimizer);
                train(subject, &mut model, 0..12);
                model.save().unwrap()
            });
            assert_eq!(fused, burns, "setting {index}");
        }
    });
}

#[test]
fn either_one_resumes_from_the_other_and_leaves_a_snapshot_alone() {
    on_each_cpu(|subject| {
        for pair in [adam(&AdamConfig::new()), adamw(&AdamWConfig::new())] {
            let [mut fused, mut burns] = pair.map(|optimizer| model(subject, optimizer));
            train(subject, &mut fused, 0..3);
            train(subject, &mut burns, 0..3);
            let (of_fused, of_burns) = (fused.save().unwrap(), burns.save().unwrap());
            train(subject, &mut fused, 3..6);
            let end = fused.read_weights().unwrap();
            for (model, start) in [(&mut fused, of_burns), (&mut burns, of_fused)] {
                model.load(&start).unwrap();
                train(subject, model, 3..6);
                assert_eq!(model.read_weights().unwrap(), end);
            }
        }
    });
}

/// Long enough for several threads, with a rest, and with moments that become subnormal.
#[test]
fn long_tensors_of_each_type_agree_too() {
    let pairs = || {
        [adam(&AdamConfig::new().with_beta_1(0.01)), adamw(&AdamWConfig::new().with_beta_1(0.01))]
    };
    on_each_cpu(|subject| {
        for (dtype, pair) in
            [DType::F32, DType::F64].into_iter().flat_map(|d| pairs().map(|p| (d, p)))
        {
            let draw = || Tensor::<1>::random([33_003], Distribution::Normal(0.0, 1.0), &subject.0);
            let [fused, burns] = pair.map(|mut optimizer| {
                subject.0.seed(0);
                let mut weights = Param::from_tensor(draw().cast(dtype));
                for step in 0..25 {
                    let slopes = draw().cast(dtype) * f64::from(step < 3);
                    let gradients = (weights.val() * slopes).sum().backward();
                    let gradients = GradientsParams::from_grads(gradients, &weights);
                    weights = optimizer.step(0.01, weights, gradients);
                }
                weights.val().into_data()
            });
            assert_eq!(fused, burns, "{dtype:?}");
        }
    });
}
