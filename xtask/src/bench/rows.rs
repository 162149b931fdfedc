//! What is measured against what.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cargo::{Build, Profile};
use crate::process::Run;
use crate::python::Python;
use crate::train::mpirun;

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) target: Option<f64>,
    pub(super) unit: Unit,
    pub(super) ours: Side,
    pub(super) baseline: Side,
}

type Side = fn(&Programs) -> Result<f64>;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Seconds,
    Bytes,
}

const fn time(name: &'static str, target: Option<f64>, ours: Side, baseline: Side) -> Row {
    Row { name, target, unit: Unit::Seconds, ours, baseline }
}

const fn memory(name: &'static str, target: f64, ours: Side, baseline: Side) -> Row {
    Row { name, target: Some(target), unit: Unit::Bytes, ours, baseline }
}

const MLP: Side = |p| p.job("firebox mlp 1800");
const CNN: Side = |p| p.job("firebox cnn 200");
const QUIET_WGPU: Side = |_| wgpu(&[]);

pub(super) const ROWS: &[Row] = &[
    time(
        "empty_loop_vs_ignite",
        Some(0.005),
        |p| alone(&p.built()?.empty_loop),
        |p| p.peer("empty_loop"),
    ),
    time("mlp_vs_bare_loop", Some(1.02), MLP, |p| p.job("bare mlp 1800")),
    time("cnn_vs_bare_loop", Some(1.02), CNN, |p| p.job("bare cnn 200")),
    time("mlp_vs_burn_train", Some(0.90), MLP, |p| p.job("burn-train mlp 1800")),
    time("mlp_vs_ignite", Some(0.80), MLP, |p| p.peer("train mlp 1800")),
    time("cnn_vs_ignite", None, CNN, |p| p.peer("train cnn 200")),
    time(
        "metrics_vs_torchmetrics",
        Some(0.10),
        |p| alone(&p.built()?.metrics),
        |p| p.peer("metrics"),
    ),
    time("checkpoint_stall", Some(0.25), |p| p.job("stall"), |p| p.job("blocking-save")),
    time("compare_vs_sglang", Some(0.10), Programs::compare, Programs::sglang),
    memory("compare_memory_vs_256_mb", 1.0, Programs::compare_memory, |_| Ok(256e6)),
    time("two_ranks_vs_one", Some(0.60), |p| p.on_ranks(2), |p| p.on_ranks(1)),
    memory("memory_at_10x", 1.05, |p| p.job("memory 10000"), |p| p.job("memory 1000")),
    time("wgpu_reseeding", None, |_| wgpu(&["--reseed"]), QUIET_WGPU),
    time("wgpu_reading_back", None, |_| wgpu(&["--read"]), QUIET_WGPU),
];

/// What the rows run. Each part is made when a row first needs it.
#[derive(Default)]
pub(super) struct Programs {
    built: OnceCell<Built>,
    python: OnceCell<Python>,
    dumps: OnceCell<TempDir>,
}

struct Built {
    jobs: PathBuf,
    firebox: PathBuf,
    empty_loop: PathBuf,
    metrics: PathBuf,
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

impl Programs {
    fn built(&self) -> Result<&Built> {
        once(&self.built, || {
            let [jobs, firebox, empty_loop, metrics] =
                Build::with(&["bench", "mpi"]).profile(Profile::Release).executables([
                    ("--bin", "firebox-bench"),
                    ("--bin", "firebox"),
                    ("--bench", "empty_loop"),
                    ("--bench", "update"),
                ])?;
            Ok(Built { jobs, firebox, empty_loop, metrics })
        })
    }

    fn script(&self, name: &str) -> Result<Command> {
        Ok(once(&self.python, || Python::with_torch("bench"))?.script(name))
    }

    fn job(&self, words: &str) -> Result<f64> {
        number(Command::new(&self.built()?.jobs).args(words.split(' ')))
    }

    fn peer(&self, words: &str) -> Result<f64> {
        number(self.script("peers.py")?.args(words.split(' ')))
    }

    fn on_ranks(&self, ranks: u16) -> Result<f64> {
        let mut job = mpirun(ranks)?;
        number(
            job.arg(&self.built()?.jobs)
                .args(["firebox", "cnn", "200"])
                .env("RAYON_NUM_THREADS", "1"),
        )
    }

    fn dumps(&self) -> Result<&Path> {
        let write = || {
            let folder = tempfile::tempdir()?;
            self.script("peers.py")?.arg("write_dumps").arg(folder.path()).read()?;
            Ok(folder)
        };
        Ok(once(&self.dumps, write)?.path())
    }

    fn comparison(&self) -> Result<Command> {
        let mut command = Command::new(&self.built()?.firebox);
        command.args(["compare", "--baseline-path"]).arg(self.dumps()?.join("baseline"));
        command.arg("--target-path").arg(self.dumps()?.join("target"));
        Ok(command)
    }

    fn compare(&self) -> Result<f64> {
        let (mut command, started) = (self.comparison()?, Instant::now());
        command.read()?;
        Ok(started.elapsed().as_secs_f64())
    }

    fn compare_memory(&self) -> Result<f64> {
        let command = self.comparison()?;
        number(self.script("memory.py")?.arg(command.get_program()).args(command.get_args()))
    }

    fn sglang(&self) -> Result<f64> {
        number(self.script("peers.py")?.arg("compare").arg(self.dumps()?))
    }
}

/// In the dev profile and without fusion: an optimised build of wgpu takes half an hour.
fn wgpu(habits: &[&str]) -> Result<f64> {
    let program = Build::with(&["bench", "wgpu"]).bin("firebox-bench")?;
    number(Command::new(program).arg("wgpu").args(habits))
}

fn alone(program: &Path) -> Result<f64> {
    number(&mut Command::new(program))
}

/// Runs a command whose last line is a number.
fn number(command: &mut Command) -> Result<f64> {
    let output = command.read()?;
    let last = output.lines().next_back().unwrap_or_default();
    last.parse().with_context(|| format!("{command:?} ended with {last:?}, not with a number"))
}
