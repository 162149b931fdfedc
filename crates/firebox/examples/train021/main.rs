//! The main job on Burn 0.21, generic over the backend: `cargo xtask train --backend burn021-ndarray`.

// This workspace has both lines of Burn. In your program, 0.21 is simply `burn`.
extern crate burn021 as burn;

#[path = "../job/mod.rs"]
mod job;
mod network;

use std::process::ExitCode;

use burn::backend::Autodiff;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use firebox::burn021::{BurnModel, loader};
use firebox::prelude::*;
use firebox::{Result, bail};

use crate::job::{Image, Images, Options};
use crate::network::Classifier;

fn main() -> ExitCode {
    job::main(|options, images| match options.backend.as_str() {
        #[cfg(feature = "burn021-ndarray")]
        "burn021-ndarray" => {
            train::<Autodiff<burn::backend::NdArray>>(Default::default(), options, images)
        }
        #[cfg(feature = "burn021-wgpu")]
        "burn021-wgpu" => train::<Autodiff<burn::backend::Wgpu>>(open_wgpu()?, options, images),
        other => {
            bail!("this build has no backend `{other}`: turn on burn021-ndarray or burn021-wgpu")
        }
    })
}

fn train<B: AutodiffBackend>(device: B::Device, options: &Options, images: Images) -> Result<()> {
    B::seed(&device, options.seed);
    let network = Classifier::<B>::new(options.model, images.side, &device);
    let model = BurnModel::new(network, AdamConfig::new().init())?;
    let learner = Learner::new(model, job::learning_rate(options, &images));

    let batcher = Stack { side: images.side };
    let train = loader(InMemDataset::new(images.train), batcher, options.batch_size(), &device);
    let test = loader(InMemDataset::new(images.test), batcher, 256, &device);

    let step = |network: &Classifier<B>, batch: &Batch<B>| {
        let (loss, logits, labels) = classify(network, batch);
        (loss, logits.inner(), labels.inner())
    };
    let fit = Fit::with_steps(learner, step, classify::<B::InnerBackend>, &options.out);
    job::run(options, fit, train.labelled(images.fingerprint), test)
}

/// The step: the loss, the prediction and the target.
fn classify<B: Backend>(
    network: &Classifier<B>,
    batch: &Batch<B>,
) -> (Tensor<B, 1>, Tensor<B, 2>, Tensor<B, 1, Int>) {
    let logits = network.forward(batch.images.clone());
    let cross_entropy = CrossEntropyLossConfig::new().init(&logits.device());
    (cross_entropy.forward(logits.clone(), batch.labels.clone()), logits, batch.labels.clone())
}

struct Batch<B: Backend> {
    images: Tensor<B, 4>,
    labels: Tensor<B, 1, Int>,
}

#[derive(Clone, Copy)]
struct Stack {
    side: usize,
}

impl<B: Backend> Batcher<B, Image, Batch<B>> for Stack {
    fn batch(&self, images: Vec<Image>, device: &B::Device) -> Batch<B> {
        let (pixels, labels) = job::stack(&images);
        let pixels = TensorData::new(pixels, [images.len(), 1, self.side, self.side]);
        Batch {
            images: Tensor::from_data(pixels, device),
            labels: Tensor::from_data(&labels[..], device),
        }
    }
}

/// This line of Burn reports a missing adapter only by a panic.
#[cfg(feature = "burn021-wgpu")]
fn open_wgpu() -> Result<burn::backend::wgpu::WgpuDevice> {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let opened = std::panic::catch_unwind(|| <burn::backend::Wgpu>::sync(&Default::default()));
    std::panic::set_hook(hook);
    firebox::ensure!(matches!(opened, Ok(Ok(()))), "wgpu found no adapter; {}", job::NO_ADAPTER);
    Ok(Default::default())
}
