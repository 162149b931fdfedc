//! The main job, which `cargo xtask train` runs: an image classifier on Burn 0.22.

#[path = "../job/mod.rs"]
mod job;
mod network;

use std::process::ExitCode;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::optim::AdamConfig;
use burn::prelude::*;
use firebox::burn::{BurnModel, fused_adam, loader};
use firebox::kernels::{FastLoss, keep_freed_memory};
use firebox::prelude::*;
use firebox::{Result, bail};

use crate::job::{Image, Images, Options};
use crate::network::Classifier;

fn main() -> ExitCode {
    keep_freed_memory();
    job::main(train)
}

fn train(options: &Options, images: Images) -> Result<()> {
    let device = open(&options.backend)?;
    let training_device = device.clone().autodiff();

    device.seed(options.seed);
    let network = Classifier::new(options.model, images.side, &training_device);
    let model = BurnModel::new(network, fused_adam(&AdamConfig::new()))?;
    let learner = Learner::new(model, job::learning_rate(options, &images));

    let batcher = Stack { side: images.side };
    let train =
        loader(InMemDataset::new(images.train), batcher, options.batch_size(), &training_device);
    let test = loader(InMemDataset::new(images.test), batcher, 256, &device);

    let fit = Fit::new(learner, classify, &options.out);
    job::run(options, fit, train.labelled(images.fingerprint), test)
}

/// The step: the loss, the prediction and the target.
fn classify(network: &Classifier, batch: &Batch) -> (Tensor<1>, Tensor<2>, Tensor<1, Int>) {
    let logits = network.forward(batch.images.clone());
    let cross_entropy = CrossEntropyLossConfig::new().init(&logits.device());
    (cross_entropy.fast(logits.clone(), batch.labels.clone()), logits, batch.labels.clone())
}

struct Batch {
    images: Tensor<4>,
    labels: Tensor<1, Int>,
}

#[derive(Clone, Copy)]
struct Stack {
    side: usize,
}

impl Batcher<Image, Batch> for Stack {
    fn batch(&self, images: Vec<Image>, device: &Device) -> Batch {
        let (pixels, labels) = job::stack(&images);
        let pixels = TensorData::new(pixels, [images.len(), 1, self.side, self.side]);
        Batch {
            images: Tensor::from_data(pixels, device),
            labels: Tensor::from_data(&labels[..], device),
        }
    }
}

fn open(backend: &str) -> Result<Device> {
    match backend {
        #[cfg(feature = "flex")]
        "flex" => Ok(Device::flex()),
        #[cfg(feature = "ndarray")]
        #[allow(deprecated, reason = "Burn recommends flex")]
        "ndarray" => Ok(Device::ndarray()),
        #[cfg(feature = "wgpu")]
        "wgpu" => {
            Device::wgpu_options().init().or_else(|error| bail!("{error}; {}", job::NO_ADAPTER))
        }
        #[cfg(feature = "cuda")]
        "cuda" => Ok(Device::cuda(0)),
        _ => bail!("this build has no backend `{backend}`: turn on flex, ndarray, wgpu or cuda"),
    }
}
