//! The networks and the data that all loops share.

use std::time::Instant;

use burn::data::dataloader::batcher::Batcher;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use clap::Parser;
use firebox::Result;

use crate::job::{self, Image, Images, Network, Options};

pub(crate) const BATCH: usize = 64;
pub(crate) const RATE: f64 = 1e-3;
const WARM_UP_STEPS: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Task {
    network: Network,
    steps: usize,
}

impl Task {
    /// The seconds a step of `epoch`, which trains a network on each of the images once.
    pub(crate) fn time(&self, epoch: fn(Net, Vec<Image>, &Device) -> Result<()>) -> Result<f64> {
        let (images, device) = (fashion_mnist()?, Device::flex().autodiff());
        let first = |steps| Vec::from_iter(images.iter().cycle().take(steps * BATCH).cloned());
        epoch(Net::new(self.network, &device), first(WARM_UP_STEPS), &device)?;
        let (net, images) = (Net::new(self.network, &device), first(self.steps));
        let started = Instant::now();
        epoch(net, images, &device)?;
        Ok(started.elapsed().as_secs_f64() / self.steps as f64)
    }
}

pub(crate) fn fashion_mnist() -> Result<Vec<Image>> {
    Ok(Images::load(&Options::parse_from(["", "--data=fashion-mnist"]))?.train)
}

#[derive(Module, Debug)]
pub(crate) struct Net {
    convs: Vec<Conv2d>,
    pool: MaxPool2d,
    hidden: Linear,
    output: Linear,
}

impl Net {
    pub(crate) fn new(network: Network, device: &Device) -> Self {
        device.seed(0);
        let (channels, features, width): (&[_], _, _) = match network {
            Network::Mlp => (&[], 784, 256),
            Network::Cnn => (&[[1, 16], [16, 32]], 800, 128),
        };
        Self {
            convs: channels.iter().map(|&c| Conv2dConfig::new(c, [3, 3]).init(device)).collect(),
            pool: MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init(),
            hidden: LinearConfig::new(features, width).init(device),
            output: LinearConfig::new(width, job::CLASSES).init(device),
        }
    }

    /// The loss, the logits and the labels.
    pub(crate) fn classify(&self, batch: &Batch) -> (Tensor<1>, Tensor<2>, Tensor<1, Int>) {
        let Batch { images, labels } = batch.clone();
        let features =
            self.convs.iter().fold(images, |x, conv| self.pool.forward(relu(conv.forward(x))));
        let logits = self.output.forward(relu(self.hidden.forward(features.flatten(1, 3))));
        let cross_entropy = CrossEntropyLossConfig::new().init(&logits.device());
        (cross_entropy.forward(logits.clone(), labels.clone()), logits, labels)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    images: Tensor<4>,
    labels: Tensor<1, Int>,
}

pub(crate) struct Stack;

impl Batcher<Image, Batch> for Stack {
    fn batch(&self, images: Vec<Image>, device: &Device) -> Batch {
        let (pixels, labels) = job::stack(&images);
        let images = Tensor::from_data(TensorData::new(pixels, [images.len(), 1, 28, 28]), device);
        Batch { images, labels: Tensor::from_data(&labels[..], device) }
    }
}
