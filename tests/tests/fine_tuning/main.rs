//! Groups, mixed precision, LoRA and pretrained weights, on Burn 0.22's own layers.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod batch_norm;
mod exporting;
mod groups;
mod loading;
mod lora;
mod precision;

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig};
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use firebox::burn::BurnModel;
use firebox::kernels::Fast;
use firebox::{HostTensor, Learner, Result, Tensors, Weights};

#[derive(Module, Debug)]
struct Net {
    layers: Vec<Linear>,
    norm: BatchNorm,
    head: Linear,
}

impl Net {
    fn loss(&self, step: u64) -> Tensor<1> {
        let x =
            (Tensor::arange(0..32, &device()).float().reshape([8, 4]) * (step as f64 + 0.7)).sin();
        self.loss_of(x)
    }

    fn loss_of(&self, x: Tensor<2>) -> Tensor<1> {
        let hidden = self.layers.iter().fold(x, |x, layer| layer.fast(x).tanh());
        (self.head.fast(self.norm.fast(hidden)) - 0.5).square().mean()
    }
}

fn device() -> Device {
    Device::flex().autodiff()
}

/// Burn has one generator for the whole process.
fn seeded(seed: u64) -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    device().seed(seed);
    turn
}

fn model_from(seed: u64, optimizer: ModuleOptimizer) -> BurnModel<Net> {
    let (_turn, linear) = (seeded(seed), |outputs| LinearConfig::new(4, outputs).init(&device()));
    let norm = BatchNormConfig::new(4).init(&device());
    BurnModel::new(
        Net { layers: vec![linear(4), linear(4), linear(4)], norm, head: linear(2) },
        optimizer,
    )
    .unwrap()
}

fn model(optimizer: ModuleOptimizer) -> BurnModel<Net> {
    model_from(0, optimizer)
}

/// Trains on the batches `steps`, and returns the weights.
fn train(
    learner: &mut Learner<BurnModel<Net>>,
    steps: std::ops::Range<u64>,
) -> Tensors<HostTensor> {
    steps.for_each(|step| _ = learner.optimize(learner.module().loss(step)).unwrap());
    learner.model().read_weights().unwrap()
}

fn largest_gap(one: &HostTensor, other: &HostTensor) -> f64 {
    assert_eq!(one.shape(), other.shape());
    one.to_f64s().iter().zip(other.to_f64s()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, part: &str) {
    let message = result.map(drop).unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}
