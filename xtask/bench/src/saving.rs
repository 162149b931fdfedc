//! Saving a model of 100 MB.

use std::time::{Duration, Instant};

use burn::nn::{Linear, LinearConfig};
use burn::optim::SgdConfig;
use burn::prelude::*;
use firebox::burn::BurnModel;
use firebox::prelude::*;
use firebox::{Context, Result};

const WIDTH: usize = 1000;
const LAYERS: usize = 25;

fn layers(device: &Device) -> Vec<Linear> {
    (0..LAYERS).map(|_| LinearConfig::new(WIDTH, WIDTH).init(device)).collect()
}

/// The seconds from the end of a step that is saved to the start of the next.
pub(crate) fn stall() -> Result<f64> {
    let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir()?);
    let learner = Learner::new(BurnModel::new(layers(&device), SgdConfig::new().init())?, 1e-3);
    let (mut saved_step_ended, mut stall) = (Instant::now(), Duration::ZERO);
    let mut trainer = trainer(learner, |cx, (): &()| {
        match cx.iteration() {
            // The checkpoint that starts a run must be out of the way.
            1 => std::thread::sleep(Duration::from_secs(2)),
            3 => stall = saved_step_ended.elapsed(),
            _ => {}
        }
        let layers = cx.user.module().iter();
        let y = layers.fold(Tensor::<2>::ones([1, WIDTH], &device), |x, layer| layer.forward(x));
        cx.user.optimize(y.mean())?;
        saved_step_ended = Instant::now();
        Ok(())
    })?;
    trainer.attach(Checkpoint::in_dir(folder.path()).every(2))?;
    trainer.run([(); 3], Limit::epochs(1))?;
    drop(trainer);
    Ok(stall.as_secs_f64())
}

/// The seconds of Burn's `save_file`, which also syncs and renames.
pub(crate) fn blocking() -> Result<f64> {
    let (model, folder) = (layers(&Device::flex()).valid(), tempfile::tempdir()?);
    let started = Instant::now();
    model.save_file(folder.path().join("model.bpk")).context(|| "cannot save")?;
    Ok(started.elapsed().as_secs_f64())
}
