//! One measurement a call. It prints seconds or bytes as its last line.

#[allow(dead_code, unused_imports, reason = "only its data sets are needed")]
#[path = "../../../crates/firebox/examples/job/mod.rs"]
mod job;
mod loops;
mod memory;
mod network;
mod peer;
mod turns;

use clap::Parser;
use firebox::Result;
use firebox::dist::rank_zero_call;

use crate::loops::Task;

#[derive(Parser)]
enum Measurement {
    /// A step under firebox, with metrics and logs.
    Firebox(Task),
    /// The same with firebox's fused Adam in the place of Burn's.
    Fused(Task),
    /// A step of a hand-written loop.
    Bare(Task),
    /// A step under burn-train, with the same metrics.
    BurnTrain(Task),
    /// The peak memory of a run with every kind of attachment.
    Memory { iterations: u64 },
}

fn main() -> Result<()> {
    let value = match Measurement::parse() {
        Measurement::Firebox(task) => task.time(loops::firebox),
        Measurement::Fused(task) => task.time(loops::fused),
        Measurement::Bare(task) => task.time(loops::bare),
        Measurement::BurnTrain(task) => task.time(peer::burn_train),
        Measurement::Memory { iterations } => loops::peak_memory(iterations),
    }?;
    rank_zero_call(|| println!("{value:e}")).map(drop)
}
