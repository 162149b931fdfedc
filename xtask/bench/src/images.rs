//! The classifiers of Fashion-MNIST.

use burn::nn::activation::Relu;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig, PaddingConfig2d,
};
use burn::optim::{AdamConfig, ModuleOptimizer};
use burn::prelude::*;
use clap::Parser;
use firebox::burn::{BurnModel, fused_adam};
use firebox::kernels::Fast;
use firebox::{Learner, Result};

use crate::job::{self, Image, Images, Options};
use crate::workload::{Batch, RATE, Style, Workload, run};

#[derive(Module, Debug)]
pub(crate) struct Classifier {
    convs: Vec<Conv2d>,
    norms: Vec<BatchNorm>,
    pool: MaxPool2d,
    hidden: Linear,
    dropout: Dropout,
    output: Linear,
    #[module(skip)]
    style: Style,
}

impl Classifier {
    pub(crate) fn mlp(style: Style, device: &Device) -> Self {
        Self::new([784, 256], style, device)
    }

    pub(crate) fn cnn(style: Style, device: &Device) -> Self {
        let convs = Self::convs().map(|conv| conv.init(device)).into();
        Self { convs, ..Self::new([800, 128], style, device) }
    }

    /// The main job's.
    pub(crate) fn bn_cnn(dropout: f64, style: Style, device: &Device) -> Self {
        let padded = |conv: Conv2dConfig| conv.with_padding(PaddingConfig2d::Same).with_bias(false);
        Self {
            convs: Self::convs().map(|conv| padded(conv).init(device)).into(),
            norms: [16, 32].map(|channels| BatchNormConfig::new(channels).init(device)).into(),
            dropout: DropoutConfig::new(dropout).init(),
            ..Self::new([1568, 128], style, device)
        }
    }

    fn convs() -> [Conv2dConfig; 2] {
        [[1, 16], [16, 32]].map(|channels| Conv2dConfig::new(channels, [3, 3]))
    }

    fn new([features, width]: [usize; 2], style: Style, device: &Device) -> Self {
        Self {
            convs: Vec::new(),
            norms: Vec::new(),
            pool: MaxPool2dConfig::new([2, 2]).init(),
            hidden: LinearConfig::new(features, width).init(device),
            dropout: DropoutConfig::new(0.0).init(),
            output: LinearConfig::new(width, job::CLASSES).init(device),
            style,
        }
    }

    pub(crate) fn adam(&self) -> ModuleOptimizer {
        if self.style == Style::Stock {
            AdamConfig::new().init()
        } else {
            fused_adam(&AdamConfig::new())
        }
    }
}

impl Workload for Classifier {
    type Item = Image;
    type Input = Tensor<4>;

    fn style(&self) -> Style {
        self.style
    }

    fn batch_size(&self) -> usize {
        64
    }

    fn items(&self, count: usize) -> Result<Vec<Image>> {
        let images = Images::load(&Options::parse_from(["", "--data=fashion-mnist"]))?.train;
        Ok(images.iter().cycle().take(count).cloned().collect())
    }

    fn stack(images: Vec<Image>, device: &Device) -> Batch<Tensor<4>> {
        let (pixels, labels) = job::stack(&images);
        let input = Tensor::from_data(TensorData::new(pixels, [images.len(), 1, 28, 28]), device);
        Batch { input, labels: Tensor::from_data(&labels[..], device) }
    }

    fn logits(&self, mut x: Tensor<4>) -> Tensor<2> {
        let style = self.style;
        for (index, conv) in self.convs.iter().enumerate() {
            x = run!(style, conv, x);
            x = match self.norms.get(index) {
                Some(norm) => run!(style, Relu, run!(style, self.pool, run!(style, norm, x))),
                None => run!(style, self.pool, run!(style, Relu, x)),
            };
        }
        let x = run!(style, Relu, run!(style, self.hidden, x.flatten::<2>(1, 3)));
        run!(style, self.output, run!(style, self.dropout, x))
    }

    fn learner(self) -> Result<Learner<BurnModel<Self>>> {
        let adam = self.adam();
        Ok(Learner::new(BurnModel::new(self, adam)?, RATE))
    }
}
