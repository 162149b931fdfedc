//! All of the main job that does not name Burn: `train` and `train021` share it.

#![allow(unreachable_pub, reason = "this is a program")]

mod images;
mod options;
mod summary;

use std::process::ExitCode;

use clap::Parser;
use firebox::dist::Communicator;
use firebox::metrics::{Accuracy, FBeta};
use firebox::prelude::*;
use firebox::{Model, Result, TensorOf, fit};
use serde_json::json;

pub use images::{CLASSES, Image, Images, stack};
pub use options::{DataSet, Network, Options};

#[allow(dead_code, reason = "only builds with wgpu need it")]
pub const NO_ADAPTER: &str = "install your GPU's driver, or Mesa's software Vulkan with `apt \
    install mesa-vulkan-drivers libvulkan1`, or choose a CPU backend";

/// Reads the options and the data, calls `train`, and reports an error as one line.
pub fn main(train: impl FnOnce(&Options, Images) -> Result<()>) -> ExitCode {
    let options = Options::parse();
    fit::exit_code(Images::load(&options).and_then(|images| train(&options, images)))
}

/// Decays with each epoch, whatever their number, so that a finished run can be extended.
pub fn learning_rate(options: &Options, images: &Images) -> impl Schedule + use<> {
    let batches = images.train.len().div_ceil(options.batch_size()) as u64;
    let (first, factor) = match (options.data, options.model) {
        (DataSet::Digits, Network::Cnn) => (5e-3, 0.8),
        (DataSet::Digits, Network::Mlp) => (3e-2, 0.8),
        (DataSet::FashionMnist, _) => (2e-3, 0.6),
    };
    schedule::step_decay(first, factor, batches)
}

/// Trains, validates after each epoch, and writes the logs and the summary.
pub fn run<M: Model + 'static, T: Send + 'static, V: Send + 'static>(
    options: &Options,
    fit: Fit<M, T, V>,
    train: Loader<Image, T>,
    test: Loader<Image, V>,
) -> Result<()> {
    let settings = json!({
        "data": options.data,
        "model": options.model,
        "seed": options.seed,
        "batch_size": options.batch_size(),
    });
    let ranks = Communicator::from_env()?;
    let mut fit = (fit.seed(options.seed).ranks(ranks.clone()).hyperparams(&settings))
        // The job's logs repeat to the byte, which readings of memory would spoil.
        .without("monitor resources")
        .metric("accuracy", Accuracy::new())
        .validation_metric("f1", FBeta::new())
        .validate(test);

    if options.profile {
        let profile = Profile::in_dir(&options.out)
            .tensor("loss", |step: &Supervised<TensorOf<M>>| step.loss.clone())
            .tensor("logits", |step| step.prediction.clone());
        fit = fit.with(profile);
    }

    // These checkpoints are not ranked, since the validation's data is the test's.
    let checkpoints = options.out.join("checkpoints");
    // Only rank 0 need see the folder.
    let are_there = ranks.broadcast("checkpoints", vec![checkpoints.exists().into()])? == [1];
    let fit = match options.checkpoint_every {
        Some(every) => fit.with(Checkpoint::in_dir(checkpoints).every(every.get())),
        // Checkpoints that are there are resumed even without the option, never passed over.
        None if are_there => fit.with(Checkpoint::in_dir(checkpoints)),
        None => fit.without("checkpoint"),
    };

    let fitted = fit.run(train.shuffle(), Limit::epochs(options.epochs()))?;
    if ranks.rank() == 0 { summary::write(options, &fitted) } else { Ok(()) }
}
