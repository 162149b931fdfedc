//! One backend's side of `cargo xtask parity`.

use std::path::PathBuf;

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::MaxPool2dConfig;
use burn::nn::{BatchNorm, BatchNormConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::activation::{relu, tanh};
use clap::Parser;
use firebox::burn::{Burn, BurnModel};
use firebox::dump::{DumpConfig, Dumper};
use firebox::prelude::*;
use firebox::{HostTensor, Result, Stream, bail};

const STEPS: u64 = 4;
const BATCH: usize = 16;
const CLASSES: usize = 10;

/// Trains a small CNN for a few steps, and dumps its weights, activations and gradients.
#[derive(Parser)]
struct Options {
    /// ndarray, flex or wgpu.
    backend: String,
    /// The folder for the dumps.
    out: PathBuf,
    #[arg(long, default_value_t = 0.01)]
    learning_rate: f64,
}

#[derive(Module, Debug)]
struct Net {
    conv: Conv2d,
    batch_norm: BatchNorm,
    hidden: Linear,
    layer_norm: LayerNorm,
    head: Linear,
}

impl Net {
    fn new(device: &Device) -> Self {
        Self {
            // The norm would cancel a bias, whose gradient would then be nothing but rounding.
            conv: Conv2dConfig::new([1, 4], [3, 3]).with_bias(false).init(device),
            batch_norm: BatchNormConfig::new(4).init(device),
            hidden: LinearConfig::new(4 * 3 * 3, 24).init(device),
            layer_norm: LayerNormConfig::new(24).init(device),
            head: LinearConfig::new(24, CLASSES).init(device),
        }
    }

    fn forward(&self, images: Tensor<4>, dumper: &Dumper<Burn>) -> Result<Tensor<2>> {
        let map = |name, x: Tensor<4>| dumper.dump(name, x.clone()).map(|()| x);
        let row = |name, x: Tensor<2>| dumper.dump(name, x.clone()).map(|()| x);
        let x = map("conv", self.conv.forward(map("images", images)?))?;
        let x = map("batch_norm", self.batch_norm.forward(x))?;
        let x = map("pool", MaxPool2dConfig::new([2, 2]).init().forward(relu(x)))?;
        let x = row("hidden", self.hidden.forward(x.flatten(1, 3)))?;
        let x = row("layer_norm", self.layer_norm.forward(x))?;
        // Not GELU: flex has its exact derivative, ndarray and wgpu that of its tanh form.
        row("logits", self.head.forward(row("tanh", tanh(x))?))
    }
}

/// Each backend has a generator of its own, so all random numbers come from the host.
fn noise(mut stream: Stream, len: usize) -> Vec<f32> {
    (0..len).map(|_| stream.normal() as f32 / 2.0).collect()
}

fn model(device: &Device) -> Result<BurnModel<Net>> {
    let mut model = BurnModel::new(Net::new(device), AdamConfig::new().init())?;
    let (mut weights, trainable) = (model.read_weights()?, model.trainable());
    for (path, weight) in weights.iter_mut().filter(|(path, _)| trainable.contains(*path)) {
        let values = noise(Stream::new(0, path, [0; 3]), weight.len());
        *weight = HostTensor::new(weight.shape(), values)?;
    }
    model.load_weights(&weights)?;
    Ok(model)
}

fn main() -> Result<()> {
    let Options { backend, out, learning_rate } = Options::parse();
    let Some(device) = firebox_tests::devices::burn(&backend) else {
        bail!("there is no {backend} device; without a GPU, wgpu needs `mesa-vulkan-drivers`");
    };
    let device = device.autodiff();
    let dumper = Dumper::new(Burn::new(&device), DumpConfig::in_dir(out))?;
    let criterion = CrossEntropyLossConfig::new().init(&device);

    let learner = Learner::new(model(&device)?, learning_rate).clip_norm(1.0);
    let mut trainer = trainer(learner, |cx, _: &u64| {
        let pixels = Tensor::<1>::from_data(&*noise(cx.rng("images"), BATCH * 64), &device);
        let mut labels = cx.rng("labels");
        let labels = [(); BATCH].map(|()| labels.below(CLASSES) as i32);
        let logits = cx.user.module().forward(pixels.reshape([BATCH, 1, 8, 8]), &dumper)?;
        let loss = criterion.forward(logits, Tensor::from_data(labels, &device));
        dumper.dump("loss", loss.clone())?;
        Ok(cx.user.optimize(loss)?)
    })?;
    trainer.attach(Dump::new(dumper.clone()).learner(|learner| learner))?;
    trainer.run(0..STEPS, Limit::epochs(1)).map(drop)
}
