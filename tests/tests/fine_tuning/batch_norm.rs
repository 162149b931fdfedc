use burn::nn::BatchNormConfig;
use burn::optim::SgdConfig;
use burn::prelude::*;
use firebox::burn::BurnModel;
use firebox::kernels::Fast;
use firebox::{Learner, MixedPrecision};
use firebox_tests::warnings;

use crate::device;

#[test]
fn one_that_takes_batches_without_autodiff_is_warned_of_once() {
    for (batches_on, expected) in [(Device::flex(), 1), (device(), 0)] {
        for (is_fast, precision) in [(false, "f32"), (true, "f32"), (true, "bf16")] {
            let norms = vec![BatchNormConfig::new(2).init(&device())];
            let model = BurnModel::new(norms, SgdConfig::new().init()).unwrap();
            let precision: MixedPrecision = serde_json::from_value(precision.into()).unwrap();
            let mut learner = Learner::new(model, 0.1).mixed_precision(precision).unwrap();
            let ((), said) = warnings::during(|| {
                for _ in 0..3 {
                    let x = Tensor::<2>::from_data([[1.0, 2.0], [5.0, 4.0]], &batches_on);
                    let norm = &learner.module()[0];
                    let y = if is_fast { norm.fast(x) } else { norm.forward(x) };
                    learner.optimize(y.square().mean()).unwrap();
                }
            });
            let found = said.iter().filter(|it| it.contains("`0.running_mean` did not change"));
            assert_eq!(found.count(), expected, "{is_fast} {precision:?} {said:?}");
        }
    }
}
