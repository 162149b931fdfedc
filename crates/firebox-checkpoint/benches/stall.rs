//! How long a save of 100 MB holds up the loop, next to how long it takes to be safe on disk.

use std::time::Instant;

use firebox_checkpoint::{Snapshot, Store, Summary};
use firebox_core::{Record, Result};

const SAVES: usize = 9;

fn main() -> Result<()> {
    let layers = (0..100).map(|layer| (format!("{layer}.weight"), vec![0.5f32; 250_000].into()));
    let user = Record::new().with_child("model", Record::new().with_tensors(layers));
    let folder = tempfile::tempdir()?;
    let mut store = Store::open(folder.path())?;
    let (mut stalls, mut wholes) = (Vec::new(), Vec::new());
    for iteration in 0..SAVES as u64 {
        let start = Instant::now();
        let state = Record::new().with_child("user", user.clone());
        store.save(Snapshot::new(Summary::new(iteration, 1), vec![state])?)?;
        stalls.push(start.elapsed());
        store.wait()?;
        wholes.push(start.elapsed());
    }
    for (name, mut times) in [("the loop's stall", stalls), ("a blocking save", wholes)] {
        times.sort();
        println!("{name:16}  median {:>9.2?}  worst {:>9.2?}", times[SAVES / 2], times[SAVES - 1]);
    }
    Ok(())
}
