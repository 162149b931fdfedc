//! The time and the memory of checkpoints. One measurement a call; it prints seconds or bytes.

mod memory;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use burn::nn::{Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, SgdConfig};
use burn::prelude::*;
use clap::Parser;
use firebox::burn::BurnModel;
use firebox::dist::{Communicator, rank_zero_call};
use firebox::prelude::*;
use firebox::{Context, Result};

const WIDTH: usize = 1000;
/// Each has 4 MB.
const LAYERS_TO_TIME: usize = 25;
const LAYERS_TO_WEIGH: usize = 60;
const RATE: f64 = 1e-3;

#[derive(Parser)]
enum Measurement {
    /// How long the loop waits for a checkpoint of a 100 MB model.
    Stall(Saving),
    /// Burn's own save of that model.
    BlockingSave(Saving),
    /// The peak memory of training a 240 MB model with Adam, on the rank where it is highest.
    Memory {
        iterations: u64,
        /// Resumes from this folder and saves there. The loop waits for each save.
        folder: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    let value = match Measurement::parse() {
        Measurement::Stall(saving) => saving.stall(),
        Measurement::BlockingSave(saving) => saving.blocking(),
        Measurement::Memory { iterations, folder } => peak_memory(iterations, folder.as_deref()),
    }?;
    rank_zero_call(|| println!("{value:e}")).map(drop)
}

fn peak_memory(iterations: u64, folder: Option<&Path>) -> Result<f64> {
    let (device, ranks) = (Device::flex().autodiff(), Communicator::from_env()?);
    let model = BurnModel::new(layers(LAYERS_TO_WEIGH, &device), AdamConfig::new().init())?;
    let trainer = trainer(Learner::new(model, RATE), |cx, (): &()| {
        Ok(cx.user.optimize(loss(cx.user.module(), &device))?)
    })?;
    let mut trainer = trainer.with_communicator(ranks.clone());
    if let Some(folder) = folder {
        trainer
            .attach(Checkpoint::in_dir(folder).every(2).keep_last(1).without_background_saves())?;
    }
    trainer.run(Data::none(), Limit::iterations(iterations).epoch_length(100))?;
    let mut peaks = vec![0.0; ranks.size()];
    peaks[ranks.rank()] = memory::peak()?;
    ranks.all_reduce_sum("peaks", &mut peaks)?;
    Ok(peaks.into_iter().fold(0.0, f64::max))
}

#[derive(clap::Args)]
struct Saving {
    /// Trains with Adam, whose state is twice the model. Plain SGD has none.
    #[arg(long)]
    adam: bool,
}

impl Saving {
    /// The seconds from the end of a step that is saved to the start of the next.
    fn stall(&self) -> Result<f64> {
        let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir()?);
        let learner =
            Learner::new(BurnModel::new(layers(LAYERS_TO_TIME, &device), self.optimizer())?, RATE);
        let mut steps = Vec::new();
        let mut trainer = trainer(learner, |cx, (): &()| {
            if cx.iteration() == 1 {
                // The checkpoint that starts a run must be out of the way.
                std::thread::sleep(Duration::from_secs(2));
            }
            let started = Instant::now();
            cx.user.optimize(loss(cx.user.module(), &device))?;
            steps.push(started..Instant::now());
            Ok(())
        })?;
        trainer.attach(Checkpoint::in_dir(folder.path()).every(3))?;
        trainer.run([(); 4], Limit::epochs(1))?;
        drop(trainer);
        Ok((steps[3].start - steps[2].end).as_secs_f64())
    }

    /// The seconds of Burn's own save, which also syncs and renames.
    fn blocking(&self) -> Result<f64> {
        let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir()?);
        let (model, mut optimizer) = (layers(LAYERS_TO_TIME, &device), self.optimizer());
        let gradients = GradientsParams::from_grads(loss(&model, &device).backward(), &model);
        let model = optimizer.step(RATE, model, gradients).valid();
        let started = Instant::now();
        model.save_file(folder.path().join("model.bpk")).context(|| "cannot save the model")?;
        if self.adam {
            optimizer.save(folder.path().join("adam.bpk")).context(|| "cannot save Adam")?;
        }
        Ok(started.elapsed().as_secs_f64())
    }

    fn optimizer(&self) -> ModuleOptimizer {
        if self.adam { AdamConfig::new().init() } else { SgdConfig::new().init() }
    }
}

fn layers(count: usize, device: &Device) -> Vec<Linear> {
    (0..count).map(|_| LinearConfig::new(WIDTH, WIDTH).init(device)).collect()
}

fn loss(layers: &[Linear], device: &Device) -> Tensor<1> {
    layers.iter().fold(Tensor::<2>::ones([1, WIDTH], device), |x, layer| layer.forward(x)).mean()
}
