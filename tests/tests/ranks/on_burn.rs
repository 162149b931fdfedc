//! A real network on flex.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig};
use burn::optim::SgdConfig;
use burn::prelude::*;
use firebox::burn::BurnModel;
use firebox::dist::Communicator;
use firebox::handlers::trainer;
use firebox::kernels::{Fast, FastLoss, recompute};
use firebox::{HostTensor, Learner, Limit, Loader, Result, Stream, Tensors, Weights};

use crate::launch::passes;
use crate::line::assert_same_on_all;

/// Burn has one generator for the whole process, so the tests take turns, and so do their ranks.
static TEST: Mutex<()> = Mutex::new(());
static GENERATOR: Mutex<()> = Mutex::new(());

fn turn(lock: &Mutex<()>) -> MutexGuard<'_, ()> {
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Module, Debug)]
struct Net {
    conv: Conv2d,
    norm: Option<BatchNorm>,
    dropout: Dropout,
    output: Linear,
}

/// A plain net has no BatchNorm and drops nothing.
fn learner(seed: usize, is_plain: bool) -> Result<Learner<BurnModel<Net>>> {
    let (_turn, device) = (turn(&GENERATOR), Device::flex().autodiff());
    device.seed(seed as u64);
    let net = Net {
        conv: Conv2dConfig::new([1, 4], [3, 3]).init(&device),
        norm: (!is_plain).then(|| BatchNormConfig::new(4).init(&device)),
        dropout: DropoutConfig::new(if is_plain { 0.0 } else { 0.5 }).init(),
        output: LinearConfig::new(4 * 4 * 4, 3).init(&device),
    };
    Ok(Learner::new(BurnModel::new(net, SgdConfig::new().init())?, 0.1))
}

/// The images of noise with these numbers, and their labels.
fn batch(images: &[u64]) -> (Tensor<4>, Tensor<1, Int>) {
    let device = Device::flex().autodiff();
    let pixels = images.iter().flat_map(|&image| {
        let mut noise = Stream::new(image, "pixels", [0; 3]);
        [(); 36].map(|()| noise.normal() as f32)
    });
    let pixels = TensorData::new(pixels.collect(), [images.len(), 1, 6, 6]);
    let labels = Vec::from_iter(images.iter().map(|&image| image as i32 % 3));
    (Tensor::from_data(pixels, &device), Tensor::from_data(&labels[..], &device))
}

fn loss(net: &Net, images: &[u64]) -> Tensor<1> {
    let (pixels, labels) = batch(images);
    let mut x = net.conv.forward(pixels);
    if let Some(norm) = &net.norm {
        x = norm.forward(x);
    }
    let logits = net.output.forward(net.dropout.forward(x.tanh().flatten::<2>(1, 3)));
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
}

/// The same for a plain net, by the kernels.
fn fast_loss(net: &Net, images: &[u64]) -> Tensor<1> {
    let (pixels, labels) = batch(images);
    let x = recompute(&net.conv, pixels, |conv, x| conv.fast(x).tanh());
    let logits = net.output.fast(x.flatten::<2>(1, 3));
    CrossEntropyLossConfig::new().init(&logits.device()).fast(logits, labels)
}

/// Batches of 16, which three ranks cannot share evenly, and a last one of a single image.
fn loader() -> Loader<u64, Vec<u64>> {
    Loader::new(Vec::from_iter(0..49), 16).shuffle()
}

fn largest_difference(a: &Tensors<HostTensor>, b: &Tensors<HostTensor>) -> f64 {
    assert!(a.keys().eq(b.keys()));
    let [a, b] = [a, b].map(|tensors| tensors.values().flat_map(HostTensor::to_f64s));
    a.zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}

#[test]
fn twenty_steps_of_sgd_give_the_weights_of_one_process() {
    check_against_one_process(loss);
}

#[test]
fn twenty_steps_on_the_kernels_give_the_weights_of_one_process() {
    check_against_one_process(fast_loss);
}

fn check_against_one_process(loss: fn(&Net, &[u64]) -> Tensor<1>) {
    let _turn = turn(&TEST);
    passes(&[2, 3], move |ours| {
        let train = |ours: &Communicator, learner: Learner<BurnModel<Net>>| -> Result<_> {
            let trainer = trainer(learner, move |cx, images: &Vec<u64>| {
                let loss = loss(cx.user.module(), images);
                Ok(cx.user.optimize(loss)?)
            })?;
            let mut trainer = trainer.with_communicator(ours.clone());
            trainer.run(loader(), Limit::iterations(20))?;
            trainer.user().model().read_weights()
        };
        let (shared, alone) = (learner(ours.rank(), true)?, learner(0, true)?);
        let untrained = alone.model().read_weights()?;
        let (shared, alone) = (train(&ours, shared)?, train(&Communicator::lone(), alone)?);
        assert!(largest_difference(&alone, &untrained) > 1e-2);
        let difference = largest_difference(&shared, &alone);
        assert!(difference < 1e-5, "{difference}");
        Ok(())
    });
}

#[test]
fn with_dropout_under_a_lock_a_run_repeats_and_all_ranks_end_with_the_same_statistics() {
    let _turn = turn(&TEST);
    passes(&[2], |ours| {
        let train = || -> Result<_> {
            let trainer = trainer(learner(ours.rank(), false)?, |cx, images: &Vec<u64>| {
                let loss = {
                    let _turn = turn(&GENERATOR);
                    firebox::Backend::seed(cx.backend(), cx.rng("dropout").bits());
                    loss(cx.user.module(), images)
                };
                Ok(cx.user.optimize(loss)?)
            })?;
            let mut trainer = trainer.without_reseeding().with_communicator(ours.clone());
            trainer.run(loader(), Limit::iterations(10))?;
            trainer.user().model().read_weights()
        };
        let weights = train()?;
        assert!(weights["norm.running_mean"].to_f64s().iter().all(|&mean| mean != 0.0));
        assert_same_on_all(&ours, Vec::from_iter(weights.values().map(HostTensor::bytes)));
        assert_eq!(train()?, weights);
        Ok(())
    });
}
