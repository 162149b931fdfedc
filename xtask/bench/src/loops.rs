//! firebox's loop, and the hand-written one that it must not be slower than.

use std::path::Path;
use std::time::{Duration, Instant};

use burn::data::dataset::{Dataset, InMemDataset};
use burn::optim::GradientsParams;
use burn::prelude::*;
use firebox::burn::BurnTensor;
use firebox::dist::Communicator;
use firebox::loggers::{CsvLogger, JsonLinesLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::metrics::Accuracy;
use firebox::prelude::*;
use firebox::{Context, Result, Stream};

use crate::images::Classifier;
use crate::job::{CLASSES, Image};
use crate::turns;
use crate::workload::{RATE, Style, Trainer, Workload, batches, measured};

/// Trains a model on each of the items once.
pub(crate) type Epoch<W> = fn(W, Vec<<W as Workload>::Item>, &Device) -> Result<()>;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Length {
    steps: usize,
    /// Takes turns of so many steps with another process.
    turn: Option<u32>,
}

impl Length {
    /// The seconds a step of `epoch`.
    pub(crate) fn time<W: Workload>(
        self,
        model: impl Fn() -> W,
        epoch: Epoch<W>,
        device: &Device,
    ) -> Result<f64> {
        let (model, warm) = (model(), model());
        let items = model.items(self.steps * model.batch_size())?;
        match self.turn {
            // The first turn warms up.
            Some(steps) => turns::take_every(steps),
            None if self.steps < 10 => {}
            None => epoch(warm, items[..self.steps / 10 * model.batch_size()].into(), device)?,
        }
        let started = Instant::now();
        epoch(model, items, device)?;
        Ok(started.elapsed().as_secs_f64() / self.steps as f64)
    }
}

pub(crate) fn bare(mut net: Classifier, images: Vec<Image>, device: &Device) -> Result<()> {
    let mut adam = net.adam();
    let mut order = Vec::from_iter(0..images.len());
    Stream::new(0, "order", [0; 3]).shuffle(&mut order);
    let dataset = InMemDataset::new(images);
    for indices in order.chunks(net.batch_size()) {
        let images = indices.iter().map(|&index| dataset.get(index));
        let images = images.collect::<Result<_, _>>().context(|| "cannot load a batch")?;
        let (loss, _, _) = net.predict(&Classifier::stack(images, device));
        let gradients = GradientsParams::from_grads(loss.backward(), &net);
        net = adam.step(RATE, net, gradients);
    }
    Ok(())
}

pub(crate) fn firebox<W: Workload>(model: W, items: Vec<W::Item>, device: &Device) -> Result<()> {
    train(model, items, device, |trainer, _| Ok(trainer))
}

/// Like [`firebox`], with a checkpoint at each end.
pub(crate) fn saved<W: Workload>(model: W, items: Vec<W::Item>, device: &Device) -> Result<()> {
    train(model, items, device, |trainer, out| trainer.with(Checkpoint::in_dir(out)))
}

/// Like [`saved`], with a journal.
pub(crate) fn journal<W: Workload>(model: W, items: Vec<W::Item>, device: &Device) -> Result<()> {
    train(model, items, device, |trainer, out| {
        trainer.with(Checkpoint::in_dir(out))?.with(Journal::new())
    })
}

fn train<W: Workload>(
    model: W,
    items: Vec<W::Item>,
    device: &Device,
    attach: fn(Trainer<W>, &Path) -> Result<Trainer<W>>,
) -> Result<()> {
    let (batches, logs) = (batches(&model, items, device), tempfile::tempdir()?);
    let folder = RunFolder::exact(&logs);
    let loggers =
        Loggers::builder().with(CsvLogger::new(&folder)).with(TensorBoardLogger::new(&folder));
    let mut trainer = measured(model)?.with_communicator(Communicator::from_env()?);
    trainer.attach(Log::to(loggers.build()))?;
    attach(trainer, logs.path())?.run(batches, Limit::epochs(1)).map(drop)
}

/// In bytes. Linux only.
pub(crate) fn peak_memory(iterations: u64) -> Result<f64> {
    let (device, out) = (Device::flex().autodiff(), tempfile::tempdir()?);
    // Reading Fashion-MNIST would leave 50 MB of free heap, in which a leak could hide.
    let net = Classifier::mlp(Style::Stock, &device);
    let images = noise(100 * net.batch_size());
    let test = batches(&net, images[..10 * net.batch_size()].to_vec(), &Device::flex());
    let train = batches(&net, images, &device).workers(2);

    let mut trainer = measured(net)?;
    let evaluator = supervised_evaluator(trainer.user().eval(), Classifier::predict)
        .with(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))?;
    trainer.attach(Validate::new(evaluator, test, Learner::eval))?;
    attach_the_rest(&mut trainer, out.path())?;
    trainer.run(train, Limit::iterations(iterations))?;

    crate::memory::peak()
}

fn noise(count: usize) -> Vec<Image> {
    let mut random = Stream::new(0, "noise", [0; 3]);
    let mut byte = || random.bits() as u8;
    let image =
        || Image { label: byte() % CLASSES as u8, pixels: (0..28 * 28).map(|_| byte()).collect() };
    std::iter::repeat_with(image).take(count).collect()
}

fn attach_the_rest(trainer: &mut Trainer<Classifier>, out: &Path) -> Result<()> {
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
