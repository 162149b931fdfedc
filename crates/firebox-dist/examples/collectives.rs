//! Times the collectives of a training step on your own machines and network.
//!
//! ```sh
//! cargo build --release -p firebox-dist --features mpi --example collectives
//! mpirun -n 2 target/release/examples/collectives
//! ```

use std::io::{self, Write};
use std::time::{Duration, Instant};

use firebox_core::Result;
use firebox_dist::{Communicator, rank_zero_call};

fn main() -> Result<()> {
    let communicator = Communicator::from_env()?;
    print(&format!("{} ranks, median time of one call", communicator.size()))?;

    report("all_gather of 8 bytes", 1000, || communicator.all_gather("flags", &[0; 8]).map(drop))?;
    for kibibytes in [16, 1024, 16 * 1024] {
        let mut values = vec![0.0_f32; kibibytes * 1024 / size_of::<f32>()];
        report(&format!("all_reduce_sum of {kibibytes} KiB"), 31, || {
            communicator.all_reduce_sum("gradients", &mut values)
        })?;
    }
    Ok(())
}

fn report(name: &str, repeats: usize, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let time = |_| {
        let started = Instant::now();
        call().map(|()| started.elapsed())
    };
    let mut times = (0..repeats).map(time).collect::<Result<Vec<Duration>>>()?;
    times.sort();
    print(&format!("{name:<28} {:>10.1?}", times[repeats / 2]))
}

/// Prints on rank 0. Where `println!` would panic, as on a closed pipe, this is an error.
fn print(line: &str) -> Result<()> {
    rank_zero_call(|| writeln!(io::stdout(), "{line}"))?.transpose()?;
    Ok(())
}
