//! What it costs on wgpu to seed the generator, or to read the loss, in each step of the MLP.

#[allow(dead_code, reason = "only the MLP is needed")]
mod images;
#[allow(dead_code, unused_imports, reason = "only its data sets are needed")]
#[path = "../../../crates/firebox/examples/job/mod.rs"]
mod job;
mod turns;
mod workload;

use burn::prelude::*;
use clap::Parser;
use firebox::prelude::*;
use firebox::{Backend, Result};

use crate::images::Classifier;
use crate::workload::{Style, Workload, batches, measured};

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
    let net = Classifier::mlp(Style::Stock, &device);
    let batches = batches(&net, net.items(STEPS as usize * net.batch_size())?, &device);
    let trainer = measured(net)?;
    let mut trainer = if habits.reseed { trainer } else { trainer.without_reseeding() };
    if habits.read {
        trainer.on(ITERATION_COMPLETED, |cx| Ok(cx.metric("loss").map(drop)?))?;
    }
    // Queued work belongs to the turn that queued it.
    trainer.on(ITERATION_COMPLETED.every(TURN.into()), |cx| Ok(cx.backend().sync()?))?;
    turns::take_every(TURN);
    trainer.run(batches, Limit::iterations(STEPS)).map(drop)
}
