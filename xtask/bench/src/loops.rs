//! firebox's loop, and the hand-written one that it must not be slower than.

use std::path::Path;
use std::time::Duration;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use firebox::burn::{Burn, BurnModel, BurnTensor, loader};
use firebox::dist::Communicator;
use firebox::loggers::{CsvLogger, JsonLinesLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::metrics::{Accuracy, Mean};
use firebox::prelude::*;
use firebox::{Context, Result, Stream};

use crate::job::{Image, Network};
use crate::network::{BATCH, Batch, Net, RATE, Stack, fashion_mnist};

type Trainer = Engine<'static, Burn, Learner<BurnModel<Net>>, Batch, Supervised<BurnTensor>>;

pub(crate) fn bare(mut net: Net, mut images: Vec<Image>, device: &Device) -> Result<()> {
    let mut adam = AdamConfig::new().init();
    Stream::new(0, "order", [0; 3]).shuffle(&mut images);
    for images in images.chunks(BATCH) {
        let (loss, _, _) = net.classify(&Stack.batch(images.to_vec(), device));
        let gradients = GradientsParams::from_grads(loss.backward(), &net);
        net = adam.step(RATE, net, gradients);
    }
    Ok(())
}

pub(crate) fn firebox(net: Net, images: Vec<Image>, device: &Device) -> Result<()> {
    let logs = tempfile::tempdir()?;
    let folder = RunFolder::exact(&logs);
    let loggers =
        Loggers::builder().with(CsvLogger::new(&folder)).with(TensorBoardLogger::new(&folder));
    let mut trainer = measured(net)?.with_communicator(Communicator::from_env()?);
    trainer.attach(Log::to(loggers.build()))?;
    trainer.run(batches(images, device), Limit::epochs(1)).map(drop)
}

/// A trainer with the loss and the accuracy.
pub(crate) fn measured(net: Net) -> Result<Trainer> {
    let learner = Learner::new(BurnModel::new(net, AdamConfig::new().init())?, RATE);
    supervised_trainer(learner, Net::classify)?
        .with(Measure::running("loss", Mean::new(), Supervised::weighted_loss))?
        .with(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))
}

pub(crate) fn batches(images: Vec<Image>, device: &Device) -> Loader<Image, Batch> {
    loader(InMemDataset::new(images), Stack, BATCH, device).shuffle()
}

/// In bytes. Linux only.
pub(crate) fn peak_memory(iterations: u64) -> Result<f64> {
    let (device, out) = (Device::flex().autodiff(), tempfile::tempdir()?);
    // Few images, so that they do not hide a leak.
    let images = fashion_mnist()?[..100 * BATCH].to_vec();
    std::fs::write("/proc/self/clear_refs", "5").context(|| "cannot reset the peak")?;

    let mut trainer = measured(Net::new(Network::Mlp, &device))?;
    let evaluator = supervised_evaluator(trainer.user().eval(), Net::classify)
        .with(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;
    let test = batches(images[..10 * BATCH].to_vec(), &Device::flex());
    trainer.attach(Validate::new(evaluator, test, Learner::eval))?;
    attach_the_rest(&mut trainer, out.path())?;
    trainer.run(batches(images, &device).workers(2), Limit::iterations(iterations))?;

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.unwrap_or_default().trim().parse::<f64>().context(|| "no VmHWM")? * 1024.0)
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
