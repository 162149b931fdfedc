//! Linear layers, norms, activations, embeddings and the loss.

use burn::nn::activation::{Gelu, Relu, SiLU};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{BatchNormConfig, EmbeddingConfig, LayerNormConfig, LinearConfig, RmsNormConfig};
use burn::prelude::*;
use burn::tensor::{activation as burns, module};
use firebox::kernels::{Fast, FastLoss, project, softmax};
use proptest::prelude::*;

use crate::support::{Case, assert_close, check, device, for_all, size};

#[test]
fn linear_agrees_with_burn() {
    for_all(
        150,
        ([size(9), size(9), size(70), size(70)], any::<bool>()),
        |([batch, time, from, to], bias), case| {
            let layer = LinearConfig::new(from, to).with_bias(bias).init(&device());
            check!(case, layer, [batch, time, from]);
            check!(case, layer, [from]);
            // As for a head that is tied to an embedding.
            case.check(
                &layer,
                [batch, to],
                |layer, x| project(x, layer.weight.val().transpose(), None),
                |layer, x| module::linear(x, layer.weight.val().transpose(), None),
            );
        },
    );
}

#[test]
fn norms_of_rows_agree_with_burn() {
    let epsilon = prop::sample::select(&[0.3, 1e-2, 1e-12]);
    for_all(
        150,
        ([size(5), size(9), size(70)], epsilon, any::<bool>()),
        |([batch, time, width], epsilon, bias), case| {
            // With few elements and no epsilon, the gradient is all rounding.
            let epsilon = if width < 4 { 0.3 } else { epsilon };
            let layer = LayerNormConfig::new(width).with_epsilon(epsilon).with_bias(bias);
            check!(case, layer.init(&device()), [batch, time, width]);
            check!(
                case,
                RmsNormConfig::new(width).with_epsilon(epsilon).init(&device()),
                [time, width]
            );
        },
    );
}

#[test]
fn batch_norm_agrees_with_burn_in_training_and_frozen() {
    for_all(
        150,
        ([size(5), size(9), size(9), size(20)], any::<bool>()),
        |(shape, is_frozen), case| {
            let mut layer = BatchNormConfig::new(shape[1]).with_epsilon(0.01).init(&device());
            layer.training = layer.training.with_value(!is_frozen);
            check!(case, layer, shape);
            check!(case, layer, [shape[3], shape[1]]);
        },
    );
}

#[test]
fn batch_norm_moves_its_statistics_as_burn_does() {
    for_all(30, [size(5), size(9), size(20)], |shape, case| {
        let layer = BatchNormConfig::new(shape[1]).with_momentum(0.3).init(&device());
        let [ours, burns] = [true, false].map(|is_fast| {
            Case { frozen: 0xff, ..case }.run(&layer, shape, |layer, x| {
                let forward = |layer: &burn::nn::BatchNorm, x: Tensor<3>| {
                    if is_fast { layer.fast(x) } else { layer.forward(x) }
                };
                forward(layer, x.clone());
                forward(layer, x.clone() * 2.0 + 1.0);
                forward(&layer.valid(), x.without_autodiff())
            })
        });
        assert_close(&ours, &burns);
    });
}

#[test]
fn activations_agree_with_burn() {
    for_all(
        100,
        ([size(5), size(9), size(40)], 0..3_usize, 0.1..12.0_f32),
        |(shape, dim, scale), case| {
            macro_rules! scaled {
            ($($layer:expr),+) => {$(
                case.check(&$layer, shape, |layer, x| layer.fast(x * scale), |layer, x| layer.forward(x * scale));
            )+};
        }
            scaled!(Relu, Gelu::new(), Gelu::new_approximate(), SiLU);
            case.check(
                &Relu,
                shape,
                |_, x| softmax(x * scale, dim),
                |_, x| burns::softmax(x * scale, dim),
            );
        },
    );
}

#[test]
fn embedding_agrees_with_burn() {
    for_all(60, [size(5), size(9), size(30), size(40)], |[batch, time, rows, width], case| {
        let ids = indices(case, [batch, time], rows);
        let layer = EmbeddingConfig::new(rows, width).init(&device());
        case.check(
            &layer,
            [1],
            |layer, _| layer.fast(ids.clone()),
            |layer, _| layer.forward(ids.clone()),
        );
    });
}

#[test]
fn cross_entropy_agrees_with_burn() {
    let ignored = prop::option::of(prop::collection::vec(0..4_usize, 0..3));
    let options = ([size(20), size(70)], ignored, prop::option::of(0.01..=1.0_f32), any::<bool>());
    for_all(250, options, |(shape @ [rows, classes], ignored, smoothing, is_weighted), case| {
        let weights = (is_weighted && smoothing.is_none())
            .then(|| (1..=classes).map(|class| class as f32).collect());
        let loss = CrossEntropyLossConfig::new().with_pad_tokens(ignored).with_smoothing(smoothing);
        let (loss, targets) =
            (loss.with_weights(weights).init(&device()), indices(case, [rows], classes));
        case.check(
            &Relu,
            shape,
            |_, x| loss.fast(x * 5.0, targets.clone()),
            |_, x| loss.forward(x * 5.0, targets.clone()),
        );
    });
}

pub(crate) fn indices<const D: usize>(
    case: Case,
    shape: [usize; D],
    limit: usize,
) -> Tensor<D, Int> {
    let mut stream = case.stream("indices");
    let values = (0..shape.iter().product()).map(|_: usize| stream.below(limit) as i32);
    Tensor::from_data(TensorData::new(values.collect(), shape), &device())
}
