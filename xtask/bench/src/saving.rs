//! Saving a model of 100 MB.

use std::time::{Duration, Instant};

use burn::nn::{Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, SgdConfig};
use burn::prelude::*;
use firebox::burn::BurnModel;
use firebox::prelude::*;
use firebox::{Context, Result};

const WIDTH: usize = 1000;
const LAYERS: usize = 25;
const RATE: f64 = 1e-3;

#[derive(clap::Args)]
pub(crate) struct Saving {
    /// Trains with Adam, whose state is twice the model. Plain SGD has none.
    #[arg(long)]
    adam: bool,
}

impl Saving {
    /// The seconds from the end of a step that is saved to the start of the next.
    pub(crate) fn stall(&self) -> Result<f64> {
        let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir()?);
        let learner = Learner::new(BurnModel::new(layers(&device), self.optimizer())?, RATE);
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
    pub(crate) fn blocking(&self) -> Result<f64> {
        let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir()?);
        let (model, mut optimizer) = (layers(&device), self.optimizer());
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

fn layers(device: &Device) -> Vec<Linear> {
    (0..LAYERS).map(|_| LinearConfig::new(WIDTH, WIDTH).init(device)).collect()
}

fn loss(layers: &[Linear], device: &Device) -> Tensor<1> {
    layers.iter().fold(Tensor::<2>::ones([1, WIDTH], device), |x, layer| layer.forward(x)).mean()
}
