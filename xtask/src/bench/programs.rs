//! The programs that the rows run, and how to get a figure out of each.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cargo::{Build, Profile};
use crate::job::mpirun;
use crate::process::{Run, quiet_mesa};
use crate::python::Python;

/// Each part is made when a row first needs it.
#[derive(Default)]
pub(super) struct Programs {
    built: OnceCell<Built>,
    python: OnceCell<Python>,
    dumps: OnceCell<TempDir>,
    references: OnceCell<TempDir>,
    detection: OnceCell<PathBuf>,
}

struct Built {
    jobs: PathBuf,
    saving: PathBuf,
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
            let [jobs, saving, firebox, empty_loop, metrics] =
                Build::with(&["bench", "mpi"]).profile(Profile::Release).executables([
                    ("--bin", "firebox-bench"),
                    ("--bin", "firebox-bench-saving"),
                    ("--bin", "firebox"),
                    ("--bench", "empty_loop"),
                    ("--bench", "update"),
                ])?;
            Ok(Built { jobs, saving, firebox, empty_loop, metrics })
        })
    }

    fn script(&self, name: &str) -> Result<Command> {
        Ok(once(&self.python, || Python::with_torch("bench"))?.script(name))
    }

    pub(super) fn empty_loop(&self) -> Result<f64> {
        number(Command::new(&self.built()?.empty_loop))
    }

    pub(super) fn metrics(&self) -> Result<f64> {
        number(Command::new(&self.built()?.metrics))
    }

    /// It is built on its own, so that its rows need not wait for Burn.
    pub(super) fn detection(&self) -> Result<Command> {
        let build = || {
            let release = Build::with(&["bench", "mpi"]).profile(Profile::Release);
            let [path] = release.executables([("--bench", "detection")])?;
            Ok(path)
        };
        Ok(Command::new(once(&self.detection, build)?))
    }

    /// An evaluator of `xtask/python/bench/detection.py`, on the same boxes as ours.
    pub(super) fn coco(&self, evaluator: &str) -> Result<f64> {
        let boxes = tempfile::NamedTempFile::new()?;
        self.detection()?.arg("--write").arg(boxes.path()).read()?;
        let mut command = self.script("detection.py")?;
        command.arg(evaluator).arg(boxes.path());
        number(command)
    }

    /// A measurement of `xtask/bench`.
    pub(super) fn job(&self, words: &str) -> Result<Command> {
        Ok(with_words(Command::new(&self.built()?.jobs), words))
    }

    /// A measurement of the time of checkpoints.
    pub(super) fn saving(&self, words: &str) -> Result<Command> {
        Ok(with_words(Command::new(&self.built()?.saving), words))
    }

    /// The peak memory of the last of several runs in one folder, each up to the next of `limits`.
    /// With no limit it is that of three iterations without any checkpoint.
    pub(super) fn memory(&self, ranks: u16, limits: &[u64]) -> Result<f64> {
        let (program, folder) = (&self.built()?.saving, tempfile::tempdir()?);
        let run = |limit: u64, folder: Option<&Path>| {
            let mut job = if ranks == 1 { Command::new(program) } else { mpirun(ranks)? };
            job.args((ranks > 1).then_some(program)).args(["memory", &limit.to_string()]);
            // Burn loads an optimizer by way of its default device.
            job.args(folder).env("BURN_DEVICE", "flex");
            number(job)
        };
        match limits {
            [] => run(3, None),
            _ => limits.iter().try_fold(0.0, |_, &limit| run(limit, Some(folder.path()))),
        }
    }

    /// A measurement of `xtask/python/bench/peers.py`.
    pub(super) fn peer(&self, words: &str) -> Result<Command> {
        Ok(with_words(self.script("peers.py")?, words))
    }

    /// Steps under firebox. `words` are a style, a model and a length.
    pub(super) fn firebox(&self, words: &str) -> Result<Command> {
        self.job(&format!("firebox {words}"))
    }

    /// The same in PyTorch, which starts from our weights and first checks that it gives our loss.
    pub(super) fn pytorch(&self, words: &str) -> Result<Command> {
        let model = words.split_whitespace().nth(1).context("no model")?;
        let reference = once(&self.references, || Ok(tempfile::tempdir()?))?.path().join(model);
        if !reference.exists() {
            self.job("reference")?.arg(model).arg(&reference).read()?;
        }
        let mut command = self.script("training.py")?;
        command.arg(reference);
        Ok(with_words(command, words))
    }

    pub(super) fn on_one_thread(&self, words: &str) -> Result<Command> {
        let mut command = self.firebox(words)?;
        command.env("RAYON_NUM_THREADS", "1");
        Ok(command)
    }

    pub(super) fn on_ranks(&self, ranks: u16) -> Result<f64> {
        let mut job = mpirun(ranks)?;
        job.arg(&self.built()?.jobs).env("RAYON_NUM_THREADS", "1");
        number(with_words(job, "firebox stock cnn 200"))
    }

    fn dumps(&self) -> Result<&Path> {
        let write = || {
            let folder = tempfile::tempdir()?;
            self.peer("write_dumps")?.arg(folder.path()).read()?;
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

    pub(super) fn compare(&self) -> Result<f64> {
        let (mut command, started) = (self.comparison()?, Instant::now());
        command.read()?;
        Ok(started.elapsed().as_secs_f64())
    }

    pub(super) fn compare_memory(&self) -> Result<f64> {
        self.peak_memory(&self.comparison()?)
    }

    pub(super) fn peak_memory(&self, command: &Command) -> Result<f64> {
        let mut watched = self.script("memory.py")?;
        watched.arg(command.get_program()).args(command.get_args());
        number(watched)
    }

    pub(super) fn sglang(&self) -> Result<f64> {
        let mut command = self.peer("compare")?;
        command.arg(self.dumps()?);
        number(command)
    }
}

/// A step on wgpu, in the dev profile: an optimised build of wgpu takes half an hour.
pub(super) fn wgpu(features: &[&str], habits: &str) -> Result<Command> {
    let mut command = Command::new(Build::with(features).bin("firebox-bench-wgpu")?);
    quiet_mesa(&mut command);
    Ok(with_words(command, habits))
}

fn with_words(mut command: Command, words: &str) -> Command {
    command.args(words.split_whitespace());
    command
}

/// Runs a command whose last line is a number.
pub(super) fn number(mut command: Command) -> Result<f64> {
    let output = command.read()?;
    let last = output.lines().next_back().unwrap_or_default();
    last.parse().with_context(|| format!("{command:?} ended with {last:?}, not with a number"))
}
