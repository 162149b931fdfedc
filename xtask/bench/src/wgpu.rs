//! What it costs on wgpu to seed the generator, or to read the loss, in each step of the MLP.

#[allow(dead_code, unused_imports, reason = "only its data sets are needed")]
#[path = "../../../crates/firebox/examples/job/mod.rs"]
mod job;
mod network;
mod turns;

use burn::optim::AdamConfig;
use burn::prelude::*;
use clap::Parser;
use firebox::prelude::*;
use firebox::{Backend, Result};

use crate::job::Network;
use crate::network::{Net, batches, fashion_mnist, measured};

const TURN: u32 = 10;
const STEPS: u64 = 200;

#[derive(Parser)]
struct Habits {
    #[arg(long)]
    reseed: bool,
    #[arg(long)]
    read: bool,
}

fn main() -> Result<()> {
    let habits = Habits::parse();
    let device = Device::wgpu(Default::default()).autodiff();
    let trainer = measured(Net::new(Network::Mlp, &device), AdamConfig::new().init())?;
    let mut trainer = if habits.reseed { trainer } else { trainer.without_reseeding() };
    if habits.read {
        trainer.on(ITERATION_COMPLETED, |cx| Ok(cx.metric("loss").map(drop)?))?;
    }
    // Queued work belongs to the turn that queued it.
    trainer.on(ITERATION_COMPLETED.every(TURN.into()), |cx| Ok(cx.backend().sync()?))?;
    let batches = batches(fashion_mnist()?, &device);
    turns::take_every(TURN);
    trainer.run(batches, Limit::iterations(STEPS)).map(drop)
}
