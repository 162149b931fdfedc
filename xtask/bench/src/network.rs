//! The networks, the data and the trainer that the measurements share.

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{Linear, LinearConfig};
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use burn::tensor::activation::relu;
use clap::Parser;
use firebox::Result;
use firebox::burn::{Burn, BurnModel, BurnTensor, loader};
use firebox::metrics::{Accuracy, Mean};
use firebox::prelude::*;

use crate::job::{self, Image, Images, Network, Options};
use crate::turns;

pub(crate) const BATCH: usize = 64;
pub(crate) const RATE: f64 = 1e-3;

pub(crate) type Trainer =
    Engine<'static, Burn, Learner<BurnModel<Net>>, Batch, Supervised<BurnTensor>>;

/// A trainer with the loss and the accuracy.
pub(crate) fn measured(net: Net, adam: ModuleOptimizer) -> Result<Trainer> {
    let learner = Learner::new(BurnModel::new(net, adam)?, RATE);
    supervised_trainer(learner, Net::classify)?
        .with(Measure::running("loss", Mean::new(), Supervised::weighted_loss))?
        .with(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))
}

pub(crate) fn batches(images: Vec<Image>, device: &Device) -> Loader<Image, Batch> {
    loader(InMemDataset::new(images), Stack, BATCH, device).shuffle()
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
        turns::begin_step();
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
