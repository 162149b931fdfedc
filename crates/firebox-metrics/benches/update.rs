//! Prints the seconds that one update of accuracy, macro F1 and a confusion matrix together takes,
//! for 256 samples of 100 classes.

use std::hint::black_box;
use std::time::Instant;

use firebox_core::{Host, HostTensor, Result};
use firebox_metrics::{Accuracy, ConfusionMatrix, FBeta, Meter};

const SAMPLES: usize = 256;
const CLASSES: usize = 100;
/// Several, so that the processor cannot learn one by heart.
const BATCHES: usize = 16;
/// Each is short, so that on a busy machine the median is still an undisturbed one.
const ROUNDS: usize = 1001;

fn main() -> Result<()> {
    let host = Host::new();
    let batches: Vec<_> = (0..BATCHES).map(|_| batch(&host)).collect::<Result<_>>()?;
    let mut accuracy = Meter::new(host.clone(), Accuracy::new())?;
    let mut f1 = Meter::new(host.clone(), FBeta::new())?;
    let mut confusion = Meter::new(host, ConfusionMatrix::new())?;
    let mut times = Vec::with_capacity(ROUNDS);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for batch in black_box(&batches) {
            accuracy.update(batch.clone())?;
            f1.update(batch.clone())?;
            confusion.update(batch.clone())?;
        }
        times.push(start.elapsed());
    }
    black_box([accuracy.compute()?, f1.compute()?, confusion.compute()?]);
    times.sort();
    println!("{:e}", times[ROUNDS / 2].as_secs_f64() / BATCHES as f64);
    Ok(())
}

fn batch(host: &Host) -> Result<(HostTensor, HostTensor)> {
    let scores = (0..SAMPLES * CLASSES).map(|_| host.random() as f32);
    let labels = (0..SAMPLES).map(|_| (host.random() * CLASSES as f64) as i64);
    Ok((HostTensor::new([SAMPLES, CLASSES], scores.collect())?, Vec::from_iter(labels).into()))
}
