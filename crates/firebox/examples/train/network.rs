use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig, PaddingConfig2d,
};
use burn::prelude::*;
use firebox::kernels::{Fast, relu};

use crate::job::{CLASSES, Network};

/// Convolutions, of which the MLP has none, and then two linear layers.
#[derive(Module, Debug)]
pub(crate) struct Classifier {
    blocks: Vec<Block>,
    hidden: Linear,
    dropout: Dropout,
    output: Linear,
}

impl Classifier {
    pub(crate) fn new(network: Network, side: usize, device: &Device) -> Self {
        let (channels, features, width) = network.layout(side);
        Self {
            blocks: channels.iter().map(|&channels| Block::new(channels, device)).collect(),
            hidden: LinearConfig::new(features, width).init(device),
            dropout: DropoutConfig::new(0.2).init(),
            output: LinearConfig::new(width, CLASSES).init(device),
        }
    }

    pub(crate) fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let features = self.blocks.iter().fold(images, |x, block| block.forward(x)).flatten(1, 3);
        self.output.fast(self.dropout.fast(relu(self.hidden.fast(features))))
    }
}

#[derive(Module, Debug)]
struct Block {
    conv: Conv2d,
    norm: BatchNorm,
    pool: MaxPool2d,
}

impl Block {
    fn new(channels: [usize; 2], device: &Device) -> Self {
        let conv = Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same);
        Self {
            conv: conv.with_bias(false).init(device),
            norm: BatchNormConfig::new(channels[1]).init(device),
            pool: MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init(),
        }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        relu(self.pool.fast(self.norm.fast(self.conv.fast(x))))
    }
}
