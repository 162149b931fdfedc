//! All of the main job that does not name Burn: `train` and `train021` share it.

#![allow(unreachable_pub, reason = "this is a program")]

mod images;
mod options;
mod summary;

use std::io::{Write, stderr};
use std::process::ExitCode;

use clap::Parser;
use firebox::dist::Communicator;
use firebox::loggers::{CsvLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::metrics::{Accuracy, FBeta, Mean};
use firebox::prelude::*;
use firebox::{Context, Model, Result, TensorOf, Weights};
use serde_json::json;

pub use images::{CLASSES, Image, Images, stack};
pub use options::{DataSet, Network, Options};
use summary::sha256;

#[allow(dead_code, reason = "only builds with wgpu need it")]
pub const NO_ADAPTER: &str = "install your GPU's driver, or Mesa's software Vulkan with `apt \
    install mesa-vulkan-drivers libvulkan1`, or choose a CPU backend";

/// An engine with the state `U` whose step classifies a batch `T` with the model `M`.
type Classifier<M, U, T> = Engine<'static, <M as Weights>::Backend, U, T, Supervised<TensorOf<M>>>;

/// Reads the options and the data, calls `train`, and reports an error as one line.
pub fn main(train: impl FnOnce(&Options, Images) -> Result<ExitCode>) -> ExitCode {
    let options = Options::parse();
    Images::load(&options).and_then(|images| train(&options, images)).unwrap_or_else(|error| {
        // Unlike `eprintln!`, this does not panic if standard error is closed or full.
        let _ = writeln!(stderr(), "error: {error}");
        ExitCode::FAILURE
    })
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
    (trainer, train): (Classifier<M, Learner<M>, T>, Loader<Image, T>),
    (mut evaluator, test): (Classifier<M, M::Eval, V>, Loader<Image, V>),
) -> Result<ExitCode> {
    let out = &options.out;
    std::fs::create_dir_all(out).context(|| format!("cannot create {}", out.display()))?;
    let ranks = Communicator::from_env()?;
    let mut trainer = trainer.with_seed(options.seed).with_communicator(ranks.clone());

    trainer.attach(Measure::running("loss", Mean::new(), Supervised::weighted_loss).alpha(0.9))?;
    trainer.attach(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;
    trainer.attach(LearningRateMonitor::new())?;

    evaluator.attach(Measure::per_epoch("loss", Mean::new(), Supervised::weighted_loss))?;
    evaluator.attach(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;
    evaluator.attach(Measure::per_epoch("f1", FBeta::new(), Supervised::pair))?;
    trainer.attach(Validate::new(evaluator, test, Learner::eval))?;

    let logs = RunFolder::new(out).with_name("logs")?;
    let loggers =
        Loggers::builder().with(CsvLogger::new(&logs)).with(TensorBoardLogger::new(&logs));
    let settings = json!({
        "data": options.data,
        "model": options.model,
        "seed": options.seed,
        "batch_size": options.batch_size(),
    });
    trainer.attach(Log::to(loggers.build()).every(10).hyperparams(&settings)?)?;
    trainer.attach(Progress::new())?;

    if options.profile {
        let profile = Profile::in_dir(out)
            .tensor("loss", |step: &Supervised<TensorOf<M>>| step.loss.clone())
            .tensor("logits", |step| step.prediction.clone());
        trainer.attach(profile)?;
    }

    // Checkpoints that are there are resumed even without the option, never passed over.
    let checkpoints = out.join("checkpoints");
    // Only rank 0 need see the folder.
    let are_there = ranks.broadcast("checkpoints", vec![checkpoints.exists().into()])? == [1];
    let checkpoint = match options.checkpoint_every {
        Some(every) => Some(Checkpoint::in_dir(checkpoints).every(every.get())),
        None => are_there.then(|| Checkpoint::in_dir(checkpoints)),
    };
    let checkpoint = checkpoint.map(|checkpoint| trainer.attach(checkpoint)).transpose()?;

    if trainer.run(train.shuffle(), Limit::epochs(options.epochs()))? == Outcome::Interrupted {
        let signal = checkpoint.and_then(|handle| trainer.attachment(handle)?.signal());
        return Ok(ExitCode::from(128 + signal.unwrap_or(0) as u8));
    }
    if ranks.rank() == 0 {
        summary::write(options, trainer.state(), trainer.user().model(), ranks.size())?;
    }
    Ok(ExitCode::SUCCESS)
}
