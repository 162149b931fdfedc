use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig, PaddingConfig2d,
};
use burn::prelude::*;
use burn::tensor::activation::relu;

use crate::job::{CLASSES, Network};

/// Convolutions, of which the MLP has none, and then two linear layers.
#[derive(Module, Debug)]
pub(crate) struct Classifier<B: Backend> {
    blocks: Vec<Block<B>>,
    hidden: Linear<B>,
    dropout: Dropout,
    output: Linear<B>,
}

impl<B: Backend> Classifier<B> {
    pub(crate) fn new(network: Network, side: usize, device: &B::Device) -> Self {
        let (channels, features, width) = network.layout(side);
        Self {
            blocks: channels.iter().map(|&channels| Block::new(channels, device)).collect(),
            hidden: LinearConfig::new(features, width).init(device),
            dropout: DropoutConfig::new(0.2).init(),
            output: LinearConfig::new(width, CLASSES).init(device),
        }
    }

    pub(crate) fn forward(&self, images: Tensor<B, 4>) -> Tensor<B, 2> {
        let features = self.blocks.iter().fold(images, |x, block| block.forward(x)).flatten(1, 3);
        self.output.forward(self.dropout.forward(relu(self.hidden.forward(features))))
    }
}

#[derive(Module, Debug)]
struct Block<B: Backend> {
    conv: Conv2d<B>,
    norm: BatchNorm<B>,
    pool: MaxPool2d,
}

impl<B: Backend> Block<B> {
    fn new(channels: [usize; 2], device: &B::Device) -> Self {
        let conv = Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same);
        Self {
            conv: conv.with_bias(false).init(device),
            norm: BatchNormConfig::new(channels[1]).init(device),
            pool: MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init(),
        }
    }

    fn forward(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        relu(self.pool.forward(self.norm.forward(self.conv.forward(x))))
    }
}
