//! A GAN that learns to put points on a circle: two models and two optimizers in one step.
//!
//! `cargo run --release --example gan`. Kill it at any moment; the same command goes on.

use std::f64::consts::TAU;
use std::io::{Write, stdout};
use std::path::PathBuf;

use burn::nn::{Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{leaky_relu, log_sigmoid};
use clap::Parser;
use firebox::burn::{Burn, BurnModel, BurnTensor};
use firebox::checkpoint::write_weights;
use firebox::loggers::{CsvLogger, RunFolder};
use firebox::metrics::Mean;
use firebox::prelude::*;

const BATCH: usize = 128;
const NOISE: usize = 4;

/// Trains a GAN to put points on the unit circle.
#[derive(Parser)]
struct Options {
    /// How many steps to train.
    #[arg(long, default_value_t = 3000)]
    steps: u64,
    /// The folder for logs, checkpoints and the generator's weights.
    #[arg(long, default_value = "runs/gan")]
    out: PathBuf,
    /// Saves a checkpoint every so many steps.
    #[arg(long, default_value_t = 250)]
    checkpoint_every: u64,
}

#[derive(Module, Debug)]
struct Mlp {
    hidden: Vec<Linear>,
    output: Linear,
}

impl Mlp {
    fn learner(
        from: usize,
        to: usize,
        device: &Device,
    ) -> firebox::Result<Learner<BurnModel<Self>>> {
        let linear = |from, to| LinearConfig::new(from, to).init(device);
        let mlp = Self { hidden: vec![linear(from, 64), linear(64, 64)], output: linear(64, to) };
        let model = BurnModel::new(mlp, AdamConfig::new().with_beta_1(0.5).init())?;
        Ok(Learner::new(model, schedule::step_decay(2e-3, 0.5, 1000)))
    }

    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.output
            .forward(self.hidden.iter().fold(x, |x, layer| leaky_relu(layer.forward(x), 0.2)))
    }
}

/// The engine's state. A checkpoint saves the fields that are listed below it.
struct Gan {
    generator: Learner<BurnModel<Mlp>>,
    critic: Learner<BurnModel<Mlp>>,
}

persist_fields!(Gan { generator, critic });

struct Step {
    generator_loss: BurnTensor,
    critic_loss: BurnTensor,
    /// How far the generated points are from the circle.
    miss: Tensor<1>,
}

fn main() -> firebox::Result<()> {
    let Options { steps, out, checkpoint_every } = Options::parse();
    let device = Device::default().autodiff();
    device.seed(0);
    let gan =
        Gan { generator: Mlp::learner(NOISE, 2, &device)?, critic: Mlp::learner(2, 1, &device)? };

    let mut engine = Engine::new(Burn::new(&device), gan, |cx, real: &Tensor<2>| {
        let Gan { generator, critic } = cx.user;
        let noise = Tensor::random([BATCH, NOISE], Distribution::Normal(0.0, 1.0), &device);
        let fake = generator.module().forward(noise);

        let on_real = critic.module().forward(real.clone());
        let on_fake = critic.module().forward(fake.clone().detach());
        let critic_loss =
            critic.optimize(-(log_sigmoid(on_real) + log_sigmoid(-on_fake)).mean())?;

        let miss = (fake.clone().detach().square().sum_dim(1).sqrt() - 1.0).abs().mean();
        let generator_loss =
            generator.optimize(-log_sigmoid(critic.module().forward(fake)).mean())?;
        Ok(Step { generator_loss, critic_loss, miss })
    });
    engine.attach(Optimize::new("generator", |gan: &mut Gan| &mut gan.generator))?;
    engine.attach(Optimize::new("critic", |gan: &mut Gan| &mut gan.critic))?;
    engine
        .attach(Measure::running("generator", Mean::new(), |s: &Step| s.generator_loss.clone()))?;
    engine.attach(Measure::running("critic", Mean::new(), |s: &Step| s.critic_loss.clone()))?;
    engine.attach(Measure::running("miss", Mean::new(), |s: &Step| s.miss.clone()))?;
    engine.attach(Log::to(CsvLogger::new(RunFolder::exact(&out))))?;
    engine.attach(Progress::new())?;
    engine.attach(Checkpoint::in_dir(out.join("checkpoints")).every(checkpoint_every))?;

    let circle = Data::generate(|random| {
        let angles = (0..BATCH).map(|_| random.uniform() * TAU);
        let points = angles.flat_map(|angle| [angle.cos() as f32, angle.sin() as f32]);
        Ok(Tensor::from_data(TensorData::new(points.collect(), [BATCH, 2]), &device))
    });
    if engine.run(circle, Limit::iterations(steps))? == Outcome::Interrupted {
        return Ok(());
    }
    let generator = engine.user().generator.model();
    write_weights(out.join("weights.safetensors"), &generator.read_weights()?)?;
    Ok(writeln!(stdout(), "{}", engine.state().metrics())?)
}
