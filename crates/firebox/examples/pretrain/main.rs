//! The pre-training job, which `cargo xtask pretrain` runs: a small GPT on streams of shards.
//!
//! Kill it at any moment. The same command goes on, on any number of ranks and workers.

mod digest;
mod gpt;
mod options;
mod text;

use std::fs;
use std::io::{Write, stderr, stdout};
use std::path::Path;
use std::process::ExitCode;

use burn::optim::AdamWConfig;
use burn::prelude::*;
use clap::Parser;
use firebox::burn::{BurnModel, fused_adamw};
use firebox::data::Packed;
use firebox::dist::Communicator;
use firebox::kernels::keep_freed_memory;
use firebox::loggers::{CsvLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::metrics::Mean;
use firebox::prelude::*;
use firebox::{Context, HostTensor, Result};
use serde_json::{Value, json};

use crate::digest::{DataDigest, sha256};
use crate::gpt::Gpt;
use crate::options::Options;
use crate::text::Text;

/// In sequences, on all ranks together.
const BATCH: usize = 16;
const VALIDATE_EVERY: u64 = 200;

fn main() -> ExitCode {
    keep_freed_memory();
    pretrain(&Options::parse()).unwrap_or_else(|error| {
        // Unlike `eprintln!`, this does not panic if standard error is closed or full.
        let _ = writeln!(stderr(), "error: {error}");
        ExitCode::FAILURE
    })
}

fn pretrain(options: &Options) -> Result<ExitCode> {
    let ranks = Communicator::from_env()?;
    let Text { train, held_out, vocabulary } = Text::open(options)?;
    let train = train.batch(BATCH).workers(options.workers);

    let device = Device::default();
    let training_device = device.clone().autodiff();
    device.seed(options.seed);
    let gpt = Gpt::new(vocabulary, &training_device);
    let model = BurnModel::new(gpt, fused_adamw(&AdamWConfig::new()))?;
    // It does not depend on the number of steps, so that a finished run can be extended.
    let rate = schedule::from_fn(|step| 3e-3 / (1.0 + step as f64 / 1000.0).sqrt()).warm_up(10);
    let learner = Learner::new(model, rate).clip_norm(1.0);

    let mut evaluator =
        supervised_evaluator(learner.eval(), move |gpt: &Gpt, batch: &Vec<Packed>| {
            gpt.predict(batch, &device)
        });
    evaluator.attach(Measure::per_epoch("loss", Mean::new(), Supervised::weighted_loss))?;
    // One sequence at a time, since the last of each corpus may be shorter.
    let held_out = Loader::new(held_out, ranks.size());

    let trainer = supervised_trainer(learner, move |gpt: &Gpt, batch: &Vec<Packed>| {
        gpt.predict(batch, &training_device)
    })?;
    let mut trainer = trainer.with_seed(options.seed).with_communicator(ranks.clone());
    trainer.attach(Measure::running("loss", Mean::new(), Supervised::weighted_loss).alpha(0.9))?;
    trainer.attach(LearningRateMonitor::new())?;
    trainer.attach(train.monitor())?;
    let digest = trainer.attach(DataDigest::default())?;
    let when = ITERATION_COMPLETED.every(VALIDATE_EVERY) | COMPLETED;
    trainer.attach(Validate::new(evaluator, held_out, Learner::eval).on(when))?;

    let out = &options.out;
    fs::create_dir_all(out).context(|| format!("cannot create {}", out.display()))?;
    let logs = RunFolder::new(out).with_name("logs")?;
    let loggers =
        Loggers::builder().with(CsvLogger::new(&logs)).with(TensorBoardLogger::new(&logs));
    trainer.attach(Log::to(loggers.build()).every(10))?;
    trainer.attach(Progress::new())?;

    // Checkpoints that are there are resumed even without the option. Only rank 0 need see them.
    let folder = out.join("checkpoints");
    let are_there = ranks.broadcast("checkpoints", vec![folder.exists().into()])? == [1];
    let checkpoint = match options.checkpoint_every {
        Some(every) => Some(Checkpoint::in_dir(folder).every(every.get())),
        None => are_there.then(|| Checkpoint::in_dir(folder)),
    };
    let checkpoint = checkpoint.map(|checkpoint| trainer.attach(checkpoint)).transpose()?;

    if trainer.run(train, Limit::iterations(options.steps.get()))? == Outcome::Interrupted {
        let signal = checkpoint.and_then(|handle| trainer.attachment(handle)?.signal());
        return Ok(ExitCode::from(128 + signal.unwrap_or(0) as u8));
    }
    if ranks.rank() == 0 {
        let (state, weights) = (trainer.state(), trainer.user().model().read_weights()?);
        let summary = json!({
            "steps": state.iteration(),
            "tokens": state.metrics().scalar("data/tokens").map(|tokens| tokens as u64),
            "val_loss": state.metrics().scalar("val/loss"),
            "weights_sha256": sha256(weights.values().map(HostTensor::bytes)),
            "data_digest": trainer.attachment(digest).map(|digest| digest.0.clone()),
            "resumed_from": state.restored_from(),
            "world_size": ranks.size(),
        });
        write_summary(out, &summary)?;
        writeln!(stdout(), "\n{}", state.metrics())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A kill must not leave half a file.
fn write_summary(out: &Path, summary: &Value) -> Result<()> {
    let (path, draft) = (out.join("summary.json"), out.join("summary.json.part"));
    let written =
        fs::write(&draft, format!("{summary:#}\n")).and_then(|()| fs::rename(draft, &path));
    written.context(|| format!("cannot write {}", path.display()))
}
