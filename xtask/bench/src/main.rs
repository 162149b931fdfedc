//! One measurement a call. It prints seconds or bytes as its last line.

mod images;
#[allow(dead_code, unused_imports, reason = "only its data sets are needed")]
#[path = "../../../crates/firebox/examples/job/mod.rs"]
mod job;
mod loops;
mod memory;
mod peer;
mod text;
mod turns;
mod workload;

use std::path::{Path, PathBuf};

use burn::tensor::Device;
use clap::Parser;
use firebox::burn::BurnModule;
use firebox::checkpoint::write_weights;
use firebox::dist::rank_zero_call;
use firebox::kernels::{fallbacks, keep_freed_memory};
use firebox::{Backend, Result, Weights, bail, ensure};

use crate::images::Classifier;
use crate::loops::{Epoch, Length};
use crate::text::Transformer;
use crate::workload::{Style, Workload};

#[derive(Parser)]
enum Measurement {
    /// A step under firebox, with metrics and logs.
    Firebox(Task),
    /// The same in a run with checkpoints.
    Saved(Task),
    /// The same with a journal too.
    Journal(Task),
    /// A step of a hand-written loop.
    Bare(Task),
    /// A step under burn-train, with the same metrics.
    BurnTrain(Task),
    /// The peak memory of a run with every kind of attachment.
    Memory { iterations: u64 },
    /// Writes the weights, a batch and the kernels' loss without dropout, for a peer to check.
    Reference { model: Model, file: PathBuf },
}

#[derive(clap::Args)]
struct Task {
    style: Style,
    model: Model,
    #[command(flatten)]
    length: Length,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Model {
    Mlp,
    Cnn,
    BnCnn,
    Gpt,
    Bert,
}

impl Model {
    fn is_transformer(self) -> bool {
        matches!(self, Self::Gpt | Self::Bert)
    }

    /// `dropout` is 1 for the model's own, and 0 for none.
    fn classifier(self, dropout: f64, style: Style, device: &Device) -> Classifier {
        match self {
            Self::Mlp => Classifier::mlp(style, device),
            Self::Cnn => Classifier::cnn(style, device),
            _ => Classifier::bn_cnn(0.2 * dropout, style, device),
        }
    }

    fn transformer(self, dropout: f64, style: Style, device: &Device) -> Transformer {
        match self {
            Self::Gpt => Transformer::gpt(0.1 * dropout, style, device),
            _ => Transformer::bert(0.1 * dropout, style, device),
        }
    }
}

impl Task {
    fn time(
        &self,
        images: Epoch<Classifier>,
        text: Option<Epoch<Transformer>>,
        device: &Device,
    ) -> Result<f64> {
        let Self { style, model, length } = *self;
        if style.has_kernels() {
            keep_freed_memory();
        }
        match (model.is_transformer(), text) {
            (false, _) => length.time(|| model.classifier(1.0, style, device), images, device),
            (true, Some(text)) => {
                length.time(|| model.transformer(1.0, style, device), text, device)
            }
            (true, None) => bail!("only firebox's loop trains the transformers"),
        }
    }
}

fn write_reference<W: Workload>(model: W, file: &Path, device: &Device) -> Result<f64> {
    let batch = W::stack(model.items(model.batch_size())?, device);
    let model = BurnModule::new(model)?;
    let mut tensors = model.read_weights()?;
    let (loss, logits, _) = model.module().predict(&batch);
    let value = loss.clone().into_scalar();
    for (name, tensor) in [
        ("input", batch.input.into()),
        ("labels", batch.labels.into()),
        ("logits", logits.into()),
        ("loss", loss.into()),
    ] {
        tensors.insert(name.into(), model.backend().read(&tensor)?);
    }
    write_weights(file, &tensors).map(|()| value)
}

fn main() -> Result<()> {
    let device = &Device::flex().autodiff();
    device.seed(0);
    let value = match Measurement::parse() {
        Measurement::Firebox(task) => task.time(loops::firebox, Some(loops::firebox), device),
        Measurement::Saved(task) => task.time(loops::saved, Some(loops::saved), device),
        Measurement::Journal(task) => task.time(loops::journal, Some(loops::journal), device),
        Measurement::Bare(task) => task.time(loops::bare, None, device),
        Measurement::BurnTrain(task) => task.time(peer::burn_train, None, device),
        Measurement::Memory { iterations } => loops::peak_memory(iterations),
        Measurement::Reference { model, file } if model.is_transformer() => {
            write_reference(model.transformer(0.0, Style::Fast, device), &file, device)
        }
        Measurement::Reference { model, file } => {
            write_reference(model.classifier(0.0, Style::Fast, device), &file, device)
        }
    }?;
    ensure!(fallbacks().is_empty(), "{:?}", fallbacks());
    rank_zero_call(|| println!("{value:e}")).map(drop)
}
