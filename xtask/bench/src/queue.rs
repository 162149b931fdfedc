//! What it costs on wgpu to seed the generator, or to read the loss, in each step.

use std::time::Instant;

use burn::prelude::*;
use firebox::prelude::*;
use firebox::{Backend, Result};

use crate::job::Network;
use crate::loops::{batches, measured};
use crate::network::{BATCH, Net, fashion_mnist};

const STEPS: usize = 100;

#[derive(clap::Args)]
pub(crate) struct Habits {
    #[arg(long)]
    reseed: bool,
    #[arg(long)]
    read: bool,
}

impl Habits {
    /// The seconds a step of the MLP's second epoch. The first compiles the shaders.
    pub(crate) fn time(&self) -> Result<f64> {
        let device = Device::wgpu(Default::default()).autodiff();
        let trainer = measured(Net::new(Network::Mlp, &device))?;
        let mut trainer = if self.reseed { trainer } else { trainer.without_reseeding() };
        if self.read {
            trainer.on(ITERATION_COMPLETED, |cx| Ok(cx.metric("loss").map(drop)?))?;
        }
        trainer
            .run(batches(fashion_mnist()?[..STEPS * BATCH].to_vec(), &device), Limit::epochs(1))?;
        let backend = trainer.user().model().backend().clone();
        backend.sync()?;
        let started = Instant::now();
        trainer.run_again(Limit::epochs(2))?;
        backend.sync()?;
        Ok(started.elapsed().as_secs_f64() / STEPS as f64)
    }
}
