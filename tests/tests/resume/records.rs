//! No run damages the logs or the dumps of another.

mod forks;
mod removal;
mod sharing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firebox::dump::{DumpConfig, Dumper};
use firebox::loggers::{CsvLogger, JsonLinesLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::prelude::*;
use firebox::{Host, Result, bail};
use serde_json::{Value, json};

use crate::counter::Counter;
use crate::event_files::tensorboard_values;
use crate::support::contents;

/// Logs `x`, which is `rate` times the iteration, in every iteration, and saves in every second.
#[derive(Clone)]
struct Program {
    checkpoints: Option<PathBuf>,
    logs: Logs,
    dumps: Option<DumpConfig>,
    rate: u64,
    iterations: u64,
    fails_at: Option<u64>,
}

#[derive(Clone)]
enum Logs {
    Exact(PathBuf),
    /// In `version_N` of this folder.
    Numbered(PathBuf),
}

impl Program {
    fn new(checkpoints: impl Into<PathBuf>, logs: Logs) -> Self {
        let checkpoints = Some(checkpoints.into());
        Self { checkpoints, logs, dumps: None, rate: 1, iterations: 6, fails_at: None }
    }

    /// The same program, with other checkpoints and ten times the rate.
    fn rival(&self, checkpoints: impl Into<PathBuf>) -> Self {
        Self { checkpoints: Some(checkpoints.into()), rate: 10 * self.rate, ..self.clone() }
    }

    fn fail_at(&self, iteration: u64) {
        Self { fails_at: Some(iteration), ..self.clone() }.run().unwrap_err();
    }

    fn run(&self) -> Result<Outcome> {
        self.finish(&mut self.engine()?.0)
    }

    fn finish(&self, engine: &mut Counter) -> Result<Outcome> {
        engine.run(0..100, Limit::iterations(self.iterations))
    }

    fn engine(&self) -> Result<(Counter, Loggers)> {
        let folder = match &self.logs {
            Logs::Exact(dir) => RunFolder::exact(dir),
            Logs::Numbered(dir) => RunFolder::new(dir).with_name("")?,
        };
        let loggers = Loggers::builder()
            .with(CsvLogger::new(&folder))
            .with(JsonLinesLogger::new(&folder))
            .with(TensorBoardLogger::new(&folder))
            .build();
        let dumper = self.dumps.clone().map(|config| Dumper::new(Host::new(), config));
        let dumper = dumper.transpose()?.unwrap_or_default();
        let (rate, fails_at, in_step) = (self.rate, self.fails_at, dumper.clone());
        let mut engine = Engine::new(Host::new(), 0, move |cx, _: &u64| {
            if Some(cx.iteration()) == fails_at {
                bail!("the power is out");
            }
            let x = (rate * cx.iteration()) as f64;
            cx.set_metric("x", x);
            Ok(in_step.dump("x", x)?)
        });
        engine.attach(Log::to(&loggers).every(1).hyperparams(&json!({ "rate": rate }))?)?;
        engine.attach(Dump::new(dumper))?;
        if let Some(folder) = &self.checkpoints {
            engine.attach(Checkpoint::in_dir(folder).every(2).keep_last(99).without_signals())?;
        }
        Ok((engine, loggers))
    }
}

/// The values of `x`, which must be the same in all three logs.
#[track_caller]
fn logged(dir: &Path) -> Vec<u64> {
    let lines = fs::read_to_string(dir.join("metrics.jsonl")).unwrap();
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let values = Vec::from_iter(rows.filter_map(|row| row["x"].as_f64()));

    let mut table = csv::Reader::from_path(dir.join("metrics.csv")).unwrap();
    let rows = table.deserialize::<BTreeMap<String, Option<f64>>>();
    assert_eq!(Vec::from_iter(rows.filter_map(|row| row.unwrap()["x"])), values, "CSV");
    let events = tensorboard_values(dir).into_iter().filter(|(_, tag, _)| tag == "x");
    assert_eq!(Vec::from_iter(events.map(|(.., x)| f64::from(x.unwrap()))), values, "TensorBoard");
    values.into_iter().map(|value| value as u64).collect()
}

/// The rate in both files of hyper-parameters.
#[track_caller]
fn logged_rate(dir: &Path) -> u64 {
    let json: Value = serde_json::from_slice(&fs::read(dir.join("hparams.json")).unwrap()).unwrap();
    let rate = json["rate"].as_u64().unwrap();
    assert_eq!(fs::read_to_string(dir.join("hparams.yaml")).unwrap(), format!("rate: {rate}\n"));
    rate
}

/// The result of `call`, which must not change, touch, add or remove any file below `folder`.
#[track_caller]
fn leaving_alone<V>(folder: &Path, call: impl FnOnce() -> V) -> V {
    let files = || {
        let with_time = |(path, bytes): (PathBuf, _)| {
            let modified = path.metadata().unwrap().modified().unwrap();
            (path, (bytes, modified))
        };
        BTreeMap::from_iter(contents(folder).into_iter().map(with_time))
    };
    // The clock of a file system is coarse.
    for path in contents(folder).keys() {
        fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    let (before, value, after) = (files(), call(), files());
    for path in before.keys().chain(after.keys()) {
        assert!(before.get(path) == after.get(path), "{} has changed", path.display());
    }
    value
}
