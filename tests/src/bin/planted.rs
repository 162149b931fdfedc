//! A small training run with a fault of the caller's choice, for `firebox replay` and `bisect` to find.
//!
//! It has 5 iterations an epoch and updates after every second one, so each epoch ends in mid-group.

use std::path::PathBuf;
use std::process::ExitCode;

use burn::nn::{Dropout, DropoutConfig, Linear, LinearConfig, Relu};
use burn::optim::AdamConfig;
use burn::prelude::*;
use firebox::burn::{BurnModel, BurnTensor, fused_adam};
use firebox::dist::Communicator;
use firebox::dump::Dumper;
use firebox::kernels::{Fast, recompute};
use firebox::loggers::{CsvLogger, RunFolder};
use firebox::prelude::*;
use firebox::{HostTensor, Result, Stream, fit};
use serde::{Deserialize, Serialize};

const BAD_SAMPLE: usize = 17;
const BAD_ITERATION: u64 = 7;
const BAD_UPDATE: u64 = 6;

#[derive(Default, Deserialize, Serialize)]
struct Config {
    out: PathBuf,
    fault: String,
    backend: String,
    epochs: u64,
    /// Two ranks, on threads.
    shared: bool,
    /// As a program of the first release.
    no_journal: bool,
    no_guard: bool,
    recomputed: bool,
    /// Three branches whose order in the backward pass changes if their layers are tapped.
    branches: bool,
}

#[derive(Module, Debug)]
struct Net {
    first: Linear,
    activation: Relu,
    middle: Linear,
    dropout: Dropout,
    last: Linear,
}

type Sample = [f32; 5];

fn main() -> ExitCode {
    let defaults =
        Config { fault: "none".into(), backend: "usual".into(), epochs: 4, ..Config::default() };
    fit::exit_code(fit::config(defaults).and_then(|config: Config| {
        #[allow(deprecated, reason = "Burn recommends flex")]
        let device = match &*config.backend {
            #[cfg(feature = "ndarray")]
            "ndarray" => Device::ndarray(),
            _ => Device::flex(),
        };
        let device = device.autodiff();
        match config.shared {
            true => Communicator::run_threads(2, |ranks| train(&config, &device, ranks)).map(drop),
            false => train(&config, &device, Communicator::lone()),
        }
    }))
}

fn train(config: &Config, device: &Device, ranks: Communicator) -> Result<()> {
    let has = |fault: &str| config.fault == fault;
    let (is_late_rate_other, is_update_too_large) = (has("rate"), has("update"));
    let rate = move |done: u64| match done + 1 {
        BAD_UPDATE.. if is_late_rate_other => 0.011,
        BAD_UPDATE if is_update_too_large => 1e39,
        _ => 0.01,
    };
    let learner = Learner::new(model(config, device)?, schedule::from_fn(rate)).accumulate(2);
    let dumper = Dumper::from_env(learner.model().backend().clone())?;

    let mut kept = Vec::new();
    let mut trainer = trainer(learner, |cx, batch: &Vec<Sample>| {
        let is_due = |fault| has(fault) && cx.iteration() == BAD_ITERATION;
        let rows = TensorData::new(batch.concat(), [batch.len(), 5]);
        let (net, rows) = (cx.user.module(), Tensor::<2>::from_data(rows, device));
        let hidden = net.activation.fast(net.first.fast(rows.clone().narrow(1, 0, 4)));
        let mut middle = match config.recomputed {
            true => recompute(&net.middle, hidden.clone(), |layer, x| layer.fast(x)),
            false => net.middle.fast(hidden.clone()),
        };
        if config.branches {
            let tapped = (0..3).fold(middle.clone(), |x, _| net.middle.fast(x));
            let [short, long] =
                [5, 9].map(|depth| (0..depth).fold(middle.clone(), |x, _| x.tanh()));
            middle = tapped * hidden.clone() + short * hidden.clone() + long * hidden;
        }
        if has("leak") || has("detached") {
            // Burn frees whatever hangs on the loss's graph, so this takes a forward pass of its own.
            let again = net.first.fast(rows.clone().narrow(1, 0, 4)).unsqueeze_dim::<3>(0);
            let figure = again.expand([8192, batch.len(), 8]).sin().cos().mean();
            kept.push(if has("leak") { figure } else { figure.detach() });
        }
        dumper.dump("own", middle.clone())?;
        let errors =
            (net.last.fast(net.dropout.fast(middle.clone())) - rows.narrow(1, 4, 1)).square();
        let mask = errors.full_like(u8::from(!is_due("mask")));
        let mut loss = (errors * mask.clone()).sum() / mask.sum();
        if is_due("sqrt") {
            loss = loss + (middle * 0.0).square().sum().sqrt();
        } else if is_due("gradient") && cx.communicator().rank() == 1 {
            loss = loss + (middle.clone() - middle.detach()).sum();
        }
        Ok(cx.user.optimize(loss)?)
    })?
    .with_communicator(ranks);

    trainer.attach(Checkpoint::in_dir(config.out.join("checkpoints")).every(4).keep_last(100))?;
    trainer.attach(Dump::new(dumper.clone()).learner(|learner| learner))?;
    trainer.attach(Log::to(CsvLogger::new(RunFolder::exact(&config.out))).hyperparams(config)?)?;
    trainer.attach(ResourceMonitor::new())?;
    if !config.no_journal {
        trainer.attach(Journal::new())?;
    }
    if !config.no_guard {
        trainer.attach(StopOnNan::new(BurnTensor::clone))?;
    }
    if has("overflow") {
        trainer.on(ITERATION_COMPLETED.once(BAD_ITERATION - 1), |cx| {
            let huge = BurnTensor::from(Tensor::<2>::full([8, 8], 3e38, device));
            Ok(cx.user.model_mut().replace_weights([("middle.weight".into(), huge)].into())?)
        })?;
    }
    trainer.on(COMPLETED, |_| {
        Ok(std::fs::write(config.out.join("result"), std::process::id().to_string())?)
    })?;
    trainer.run(Loader::new(samples(config), 8).shuffle(), Limit::epochs(config.epochs)).map(drop)
}

/// With the same weights on any backend and rank.
fn model(config: &Config, device: &Device) -> Result<BurnModel<Net>> {
    let linear = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
    // Threads share Burn's generator, and backends have different ones.
    let repeats = !config.shared && config.backend == "usual";
    let dropout = DropoutConfig::new(if repeats { 0.1 } else { 0.0 }).init();
    let (first, middle, last) = (linear(4, 8), linear(8, 8), linear(8, 1));
    let net = Net { first, activation: Relu, middle, dropout, last };
    let mut model = BurnModel::new(net, fused_adam(&AdamConfig::new()))?;
    let (mut weights, mut random) = (model.read_weights()?, Stream::new(0, "weights", [0; 3]));
    for weight in weights.values_mut() {
        let values = (0..weight.len()).map(|_| draw(&mut random));
        *weight = HostTensor::new(weight.shape(), values.collect())?;
    }
    model.load_weights(&weights).map(|()| model)
}

fn samples(config: &Config) -> Vec<Sample> {
    let mut random = Stream::new(0, "samples", [0; 3]);
    let mut all = Vec::from_iter((0..40).map(|_| [0; 5].map(|_| 4.0 * draw(&mut random))));
    match &*config.fault {
        "nan" => all[BAD_SAMPLE][2] = f32::NAN,
        "pixel" => all[BAD_SAMPLE][2] += 1e-6,
        _ => {}
    }
    all
}

fn draw(random: &mut Stream) -> f32 {
    f32::from(random.bits() as u8) / 256.0 - 0.5
}
