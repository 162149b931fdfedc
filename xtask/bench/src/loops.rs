//! firebox's loop, and the hand-written one that it must not be slower than.

use std::path::Path;
use std::time::{Duration, Instant};

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::{Dataset, InMemDataset};
use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use firebox::burn::{BurnTensor, fused_adam};
use firebox::dist::Communicator;
use firebox::loggers::{CsvLogger, JsonLinesLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::metrics::Accuracy;
use firebox::prelude::*;
use firebox::{Context, Result, Stream};

use crate::job::{CLASSES, Image, Network};
use crate::network::{BATCH, Batch, Net, RATE, Stack, Trainer, batches, fashion_mnist, measured};
use crate::turns;

const WARM_UP_STEPS: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Task {
    network: Network,
    steps: usize,
    /// Takes turns of so many steps with another process.
    turn: Option<u32>,
}

impl Task {
    /// The seconds a step of `epoch`, which trains a network on each of the images once.
    pub(crate) fn time(&self, epoch: fn(Net, Vec<Image>, &Device) -> Result<()>) -> Result<f64> {
        let (images, device) = (fashion_mnist()?, Device::flex().autodiff());
        let first = |steps| Vec::from_iter(images.iter().cycle().take(steps * BATCH).cloned());
        epoch(Net::new(self.network, &device), first(WARM_UP_STEPS), &device)?;
        let (net, images) = (Net::new(self.network, &device), first(self.steps));
        self.turn.into_iter().for_each(turns::take_every);
        let started = Instant::now();
        epoch(net, images, &device)?;
        Ok(started.elapsed().as_secs_f64() / self.steps as f64)
    }
}

pub(crate) fn bare(mut net: Net, images: Vec<Image>, device: &Device) -> Result<()> {
    let mut adam = AdamConfig::new().init();
    let mut order = Vec::from_iter(0..images.len());
    Stream::new(0, "order", [0; 3]).shuffle(&mut order);
    let dataset = InMemDataset::new(images);
    for indices in order.chunks(BATCH) {
        let images = indices.iter().map(|&index| dataset.get(index));
        let images = images.collect::<Result<_, _>>().context(|| "cannot load a batch")?;
        let (loss, _, _) = net.classify(&Stack.batch(images, device));
        let gradients = GradientsParams::from_grads(loss.backward(), &net);
        net = adam.step(RATE, net, gradients);
    }
    Ok(())
}

pub(crate) fn firebox(net: Net, images: Vec<Image>, device: &Device) -> Result<()> {
    logged_epoch(measured(net, AdamConfig::new().init())?, batches(images, device))
}

pub(crate) fn fused(net: Net, images: Vec<Image>, device: &Device) -> Result<()> {
    logged_epoch(measured(net, fused_adam(&AdamConfig::new()))?, batches(images, device))
}

fn logged_epoch(trainer: Trainer, batches: Loader<Image, Batch>) -> Result<()> {
    let logs = tempfile::tempdir()?;
    let folder = RunFolder::exact(&logs);
    let loggers =
        Loggers::builder().with(CsvLogger::new(&folder)).with(TensorBoardLogger::new(&folder));
    let mut trainer = trainer.with_communicator(Communicator::from_env()?);
    trainer.attach(Log::to(loggers.build()))?;
    trainer.run(batches, Limit::epochs(1)).map(drop)
}

/// In bytes. Linux only.
pub(crate) fn peak_memory(iterations: u64) -> Result<f64> {
    let (device, out) = (Device::flex().autodiff(), tempfile::tempdir()?);
    // Reading Fashion-MNIST would leave 50 MB of free heap, in which a leak could hide.
    let images = noise(100 * BATCH);

    let mut trainer = measured(Net::new(Network::Mlp, &device), AdamConfig::new().init())?;
    let evaluator = supervised_evaluator(trainer.user().eval(), Net::classify)
        .with(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;
    let test = batches(images[..10 * BATCH].to_vec(), &Device::flex());
    trainer.attach(Validate::new(evaluator, test, Learner::eval))?;
    attach_the_rest(&mut trainer, out.path())?;
    trainer.run(batches(images, &device).workers(2), Limit::iterations(iterations))?;

    crate::memory::peak()
}

fn noise(count: usize) -> Vec<Image> {
    let mut random = Stream::new(0, "noise", [0; 3]);
    let mut byte = || random.bits() as u8;
    let image =
        || Image { label: byte() % CLASSES as u8, pixels: (0..28 * 28).map(|_| byte()).collect() };
    std::iter::repeat_with(image).take(count).collect()
}

fn attach_the_rest(trainer: &mut Trainer, out: &Path) -> Result<()> {
    let folder = RunFolder::exact(out);
    let loggers = (Loggers::builder().with(CsvLogger::new(&folder)))
        .with(JsonLinesLogger::new(&folder))
        .with(TensorBoardLogger::new(&folder))
        .build();
    trainer.attach(Log::to(&loggers))?;
    trainer.attach(HistogramMonitor::new(&loggers))?;
    trainer.attach(NormMonitor::new())?;
    trainer.attach(LearningRateMonitor::new())?;
    trainer.attach(ThroughputMonitor::new())?;
    trainer.attach(Progress::new().lines_to(std::io::sink()))?;
    trainer.attach(EarlyStopping::maximize("val/accuracy").patience(1000))?;
    trainer.attach(StopOnNan::new(|step: &Supervised<BurnTensor>| step.loss.clone()))?;
    trainer.attach(TimeLimit::stop_after(Duration::from_secs(3600)))?;
    trainer.attach(Profile::in_dir(out))?;
    trainer.attach(Checkpoint::in_dir(out.join("checkpoints")).keep_highest(2, "val/accuracy"))?;
    Ok(())
}
