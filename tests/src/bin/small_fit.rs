//! A `Fit` program that needs no tensor library, for the commands that show and sweep runs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use firebox::dist::Communicator;
use firebox::metrics::Mae;
use firebox::prelude::*;
use firebox::{Host, HostTensor, Result, bail, fit};
use firebox_core::testing::{Line, LineModel};
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
struct Config {
    out: PathBuf,
    rate: f64,
    epochs: u64,
    batch: usize,
    ranks: usize,
    note: Option<String>,
    /// How long each step takes.
    milliseconds: u64,
    /// What happens at iteration 25: `failed`, `interrupted`, `stopped early` or `killed`.
    ending: Option<String>,
}

fn main() -> ExitCode {
    let defaults = Config { rate: 0.01, epochs: 3, batch: 4, ranks: 1, ..Config::default() };
    fit::exit_code(fit::config(defaults).and_then(|config| {
        Communicator::run_threads(config.ranks, |ranks| train(&config, ranks)).map(drop)
    }))
}

fn train(config: &Config, ranks: Communicator) -> Result<()> {
    let step = |line: &Line, points: &Vec<(f64, f64)>| {
        let (guesses, truths) = points.iter().map(|&(x, y)| (line.forward(x), y)).unzip();
        (line.loss(points), HostTensor::vector(guesses), HostTensor::vector(truths))
    };
    let points = |count: i32| {
        let point =
            |index: i32| (f64::from(index) / f64::from(count), f64::from(index * 7).sin() / 5.0);
        Loader::new(
            Vec::from_iter((0..count).map(point).map(|(x, noise)| (x, 2.0 * x + 1.0 + noise))),
            config.batch,
        )
    };
    let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), config.rate);
    let mut fit =
        Fit::new(learner, step, &config.out).ranks(ranks).hyperparams(config).log_every(2);
    let (pause, ending) = (Duration::from_millis(config.milliseconds), config.ending.clone());
    fit.engine()?.on(ITERATION_COMPLETED, move |cx| {
        std::thread::sleep(pause);
        match ending.as_deref().filter(|_| cx.iteration() == 25) {
            Some("failed") => bail!("the power is out"),
            Some("interrupted") => {
                cx.request_snapshot();
                cx.interrupt();
            }
            Some("stopped early") => cx.terminate_because("that will do"),
            Some(_) => std::process::exit(9),
            None => {}
        }
        Ok(())
    })?;
    let fit = fit.metric("error", Mae::new()).validate(points(11));
    fit.run(points(40).shuffle(), Limit::epochs(config.epochs)).map(drop)
}
