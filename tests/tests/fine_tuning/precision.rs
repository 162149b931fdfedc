use burn::optim::{AdamConfig, SgdConfig};
use burn::prelude::*;
use burn::tensor::{DType as BurnDType, FloatDType};
use firebox::burn::BurnModel;
use firebox::kernels::fallbacks;
use firebox::{Backend, DType, Group, Learner, MixedPrecision, Persist, Weights};

use crate::{Net, assert_fails, device, largest_gap, model, train};

const BOTH: [MixedPrecision; 2] = [MixedPrecision::Bf16, MixedPrecision::F16];

fn learner(precision: MixedPrecision, rate: f64) -> Learner<BurnModel<Net>> {
    Learner::new(model(AdamConfig::new().init()), rate).mixed_precision(precision).unwrap()
}

#[test]
fn steps_too_small_for_half_precision_move_the_weights() {
    let mut plain = learner(MixedPrecision::Off, 2e-5);
    let (start, expected) = (train(&mut plain, 0..0), train(&mut plain, 0..20));
    let mut mixed = learner(MixedPrecision::Bf16, 2e-5);
    assert_eq!(mixed.module().head.weight.dtype(), BurnDType::BF16);
    assert_eq!(mixed.eval().module().head.weight.dtype(), BurnDType::F32);
    for (path, weight) in train(&mut mixed, 0..20) {
        let (error, way) =
            (largest_gap(&weight, &expected[&path]), largest_gap(&start[&path], &expected[&path]));
        assert!(weight.dtype() == DType::F32 && way > 0.0, "{path}");
        // The biases' gradients are mostly rounding, since the norm takes their effect away.
        assert!(path.ends_with("bias") || error < 0.3 * way, "{path}: {error} of {way}");
    }
    assert_eq!(fallbacks(), []);
}

#[test]
fn monitors_see_unscaled_gradients_in_f32() {
    let gradients = |precision| {
        let learner = Learner::new(model(SgdConfig::new().init()), 0.1).accumulate(2);
        let mut learner = learner.mixed_precision(precision).unwrap();
        learner.watch_gradients(true);
        // The first scales are too large.
        while learner.updates() == 0 {
            train(&mut learner, 0..2);
        }
        learner.model().backend().read(&learner.gradients().unwrap()["head.weight"]).unwrap()
    };
    let expected = gradients(MixedPrecision::Off);
    for found in BOTH.map(gradients) {
        assert!(
            found.dtype() == DType::F32
                && largest_gap(&found, &expected) < 0.05
                && found != expected
        );
    }
}

#[test]
fn an_overflow_in_f16_is_skipped_and_the_scale_recovers() {
    let mut learner = learner(MixedPrecision::F16, 1e-3);
    let before = train(&mut learner, 0..40);
    let (scale, skipped) = (learner.loss_scale().unwrap(), learner.skipped_updates().unwrap());
    let too_large = Tensor::<2>::from_data([[1e30, -1e30, f32::NAN, 0.0]; 8], &device());
    learner.optimize(learner.module().loss_of(too_large)).unwrap();
    assert_eq!(learner.model().read_weights().unwrap(), before, "statistics included");
    learner.optimize(learner.module().loss(0) * 6e4).unwrap();
    assert_eq!(
        (learner.loss_scale(), learner.skipped_updates()),
        (Some(scale / 4.0), Some(skipped + 2))
    );

    let after = train(&mut learner, 0..2000);
    assert_eq!(learner.loss_scale(), Some(scale / 2.0));
    assert!(after.values().flat_map(|weight| weight.to_f64s()).all(f64::is_finite));
}

#[test]
fn a_mixed_run_resumes_exactly_from_every_batch() {
    for precision in BOTH {
        let new = || {
            learner(precision, 1e-2)
                .accumulate(2)
                .group(Group::new("body", "layers").frozen(..2))
                .unwrap()
        };
        let (mut unbroken, mut saved) = (new(), Vec::new());
        for step in 0..20 {
            saved.push(unbroken.save().unwrap());
            train(&mut unbroken, step..step + 1);
        }
        assert!(unbroken.updates() > 3);
        for (step, record) in (0..).zip(&saved) {
            let mut resumed = new();
            resumed.load(record).unwrap();
            assert_eq!(
                train(&mut resumed, step..20),
                train(&mut unbroken, 0..0),
                "{precision} from {step}"
            );
        }
    }
}

#[test]
fn burns_own_layers_run_in_mixed_precision_and_frozen_statistics_keep_their_digits() {
    let mut learner = learner(MixedPrecision::Bf16, 1e-2);
    let step = |learner: &mut Learner<BurnModel<Net>>| {
        let x =
            Tensor::arange(0..32, &device()).float().reshape([8, 4]).sin().cast(FloatDType::BF16);
        let net = learner.module();
        learner.optimize(net.head.forward(net.norm.forward(x)).square().mean()).unwrap();
        learner.model().read_weights().unwrap()["norm.running_var"].to_f64s()
    };
    assert!(step(&mut learner).iter().all(|&variance| variance < 0.99));

    let mut learner = learner.group(Group::new("norm", "norm").frozen(..)).unwrap();
    let fine = learner.model().backend().upload(&vec![1.000_001f32; 4].into()).unwrap();
    learner.model_mut().replace_weights([("norm.running_var".into(), fine)].into()).unwrap();
    assert_eq!(step(&mut learner), [f64::from(1.000_001f32); 4]);
    assert_fails(learner.mixed_precision(MixedPrecision::F16), "computes in bf16 already");
}

#[cfg(feature = "ndarray")]
#[test]
fn a_device_without_half_floats_refuses_them() {
    let (_turn, device) =
        (crate::seeded(0), firebox_tests::devices::burn("ndarray").unwrap().autodiff());
    let model =
        BurnModel::new(burn::nn::LinearConfig::new(1, 1).init(&device), SgdConfig::new().init());
    assert_fails(
        Learner::new(model.unwrap(), 0.1).mixed_precision(MixedPrecision::Bf16),
        "ndarray cannot compute in bf16",
    );
}
