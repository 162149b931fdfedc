//! A character-level language model, trained by steps on an endless stream from any text file.
//!
//! `cargo run --release --example char_lm -- README.md`. Kill it at any moment; the same command
//! goes on.

use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::path::PathBuf;

use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::optim::AdamWConfig;
use burn::prelude::*;
use burn::tensor::activation::softmax;
use clap::Parser;
use firebox::burn::{BurnModel, fused_adamw};
use firebox::checkpoint::write_weights;
use firebox::kernels::{AttentionMask, Fast, FastAttention, FastLoss, keep_freed_memory};
use firebox::loggers::{CsvLogger, RunFolder};
use firebox::metrics::{Mean, Perplexity};
use firebox::prelude::*;
use firebox::{Context, Stream, ensure};
use sha2::{Digest, Sha256};

const CONTEXT: usize = 32;
const WIDTH: usize = 64;
const BATCH: usize = 8;

/// Trains a small transformer to continue a text, one character at a time.
#[derive(Parser)]
struct Options {
    /// A UTF-8 text. Its last tenth is held out.
    file: PathBuf,
    /// How many steps to train. Three of them make one update.
    #[arg(long, default_value_t = 3000)]
    steps: u64,
    /// Validates every so many steps.
    #[arg(long, default_value_t = 500)]
    validate_every: u64,
    /// The folder for logs, checkpoints and the weights.
    #[arg(long, default_value = "runs/char_lm")]
    out: PathBuf,
    /// Saves a checkpoint every so many steps.
    #[arg(long, default_value_t = 250)]
    checkpoint_every: u64,
}

#[derive(Module, Debug)]
struct Transformer {
    characters: Embedding,
    positions: Embedding,
    encoder: TransformerEncoder,
    output: Linear,
}

impl Transformer {
    fn new(alphabet: usize, device: &Device) -> Self {
        Self {
            characters: EmbeddingConfig::new(alphabet, WIDTH).init(device),
            positions: EmbeddingConfig::new(CONTEXT, WIDTH).init(device),
            encoder: TransformerEncoderConfig::new(WIDTH, 2 * WIDTH, 4, 2).init(device),
            output: LinearConfig::new(WIDTH, alphabet).init(device),
        }
    }

    /// The logits of the character after each one.
    fn forward(&self, text: Tensor<2, Int>) -> Tensor<3> {
        let ([_, length], device) = (text.dims(), text.device());
        let positions = Tensor::<1, Int>::arange(0..length as i64, &device).unsqueeze();
        let input = self.characters.fast(text) + self.positions.fast(positions);
        self.output.fast(self.encoder.fast(input, &AttentionMask::new().causal()))
    }

    /// The step, on windows of `CONTEXT + 1` characters: the loss, the prediction and the target.
    fn predict(&self, windows: &Tensor<2, Int>) -> (Tensor<1>, Tensor<3>, Tensor<2, Int>) {
        let logits = self.forward(windows.clone().slice(s![.., ..CONTEXT]));
        let next = windows.clone().slice(s![.., 1..]);
        let cross_entropy = CrossEntropyLossConfig::new().init(&logits.device());
        let loss = cross_entropy.fast(logits.clone().flatten(0, 1), next.clone().flatten(0, 1));
        (loss, logits, next)
    }

    /// Adds `count` characters to `text`, each drawn by its probability.
    fn continue_text(&self, text: &mut Vec<i32>, count: usize, device: &Device) {
        let mut random = Stream::new(0, "sample", [0; 3]);
        for _ in 0..count {
            let logits = self.forward(stack([&text[text.len() - CONTEXT..]], device));
            let chances = softmax(logits.slice(s![.., -1, ..]), 2).cumsum(2);
            let below = chances.slice(s![.., .., ..-1]).lower_elem(random.uniform());
            text.push(below.int().sum().into_scalar());
        }
    }
}

fn stack<'a>(windows: impl IntoIterator<Item = &'a [i32]>, device: &Device) -> Tensor<2, Int> {
    let windows = Vec::from_iter(windows);
    Tensor::from_data(TensorData::new(windows.concat(), [windows.len(), windows[0].len()]), device)
}

fn main() -> firebox::Result<()> {
    keep_freed_memory();
    let Options { file, steps, validate_every, out, checkpoint_every } = Options::parse();
    let text =
        std::fs::read_to_string(&file).context(|| format!("cannot read {}", file.display()))?;
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    let codes = Vec::from_iter(text.chars().map(|c| alphabet.partition_point(|&a| a < c) as i32));
    let (train, held_out) = codes.split_at(codes.len() - codes.len() / 10);
    let needed = 10 * (CONTEXT + 1);
    ensure!(codes.len() >= needed, "{} has fewer than {needed} characters", file.display());
    ensure!(alphabet.len() > 1, "{} has only one kind of character", file.display());

    let device = Device::default();
    let training_device = device.clone().autodiff();
    device.seed(0);
    let model = BurnModel::new(
        Transformer::new(alphabet.len(), &training_device),
        fused_adamw(&AdamWConfig::new()),
    )?;
    let rate = schedule::cosine(3e-3, 3e-4, 1000).warm_up(20);
    let learner = Learner::new(model, rate).accumulate(3).clip_norm(1.0);

    let mut evaluator = supervised_evaluator(learner.eval(), Transformer::predict);
    evaluator.attach(Measure::per_epoch("perplexity", Perplexity::new(), Supervised::pair))?;
    let windows = Vec::from_iter(held_out.chunks_exact(CONTEXT + 1).take(256));
    let test = Vec::from_iter(windows.chunks(32).map(|batch| stack(batch.to_vec(), &device)));

    let mut trainer = supervised_trainer(learner, Transformer::predict)?;
    trainer.attach(Measure::running("loss", Mean::new(), Supervised::weighted_loss))?;
    trainer
        .attach(Validate::new(evaluator, test, Learner::eval).every_iterations(validate_every))?;
    trainer.attach(LearningRateMonitor::new())?;
    trainer.attach(Log::to(CsvLogger::new(RunFolder::exact(&out))))?;
    trainer.attach(Progress::new())?;
    trainer.attach(Checkpoint::in_dir(out.join("checkpoints")).every(checkpoint_every))?;

    let stream = Data::generate(|random| {
        let window = |_| &train[random.below(train.len() - CONTEXT)..][..=CONTEXT];
        Ok(stack((0..BATCH).map(window), &training_device))
    });
    // The label keeps a checkpoint from being resumed on another text.
    let label = format!("text {:02x?}", &Sha256::digest(&text)[..6]);
    if trainer.run(stream.labelled(label), Limit::iterations(steps))? == Outcome::Interrupted {
        return Ok(());
    }

    let model = trainer.user().eval();
    write_weights(out.join("weights.safetensors"), &model.read_weights()?)?;
    let mut sample = held_out[..CONTEXT].to_vec();
    model.module().continue_text(&mut sample, 120, &device);
    let sample = String::from_iter(sample.iter().map(|&code| alphabet[code as usize]));
    Ok(writeln!(stdout(), "{sample}")?)
}
