//! The row of `firebox runs`. Its program needs no Burn.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::programs::number;
use crate::cargo::{Build, Profile, target_dir};
use crate::process::Run;
use crate::python::Python;
use crate::tools::install_once;

/// The time of the whole program.
pub(super) fn ours() -> Result<f64> {
    let (mut command, started) = (listing()?, Instant::now());
    command.read()?;
    Ok(started.elapsed().as_secs_f64())
}

/// The time of TensorBoard's `EventAccumulator`, without starting Python.
pub(super) fn tensorboard() -> Result<f64> {
    let ours = tempfile::NamedTempFile::new()?;
    std::fs::write(&ours, listing()?.read()?)?;
    let mut command = script()?;
    command.arg("read").arg(event_files()?).arg(ours.path());
    number(command)
}

fn listing() -> Result<Command> {
    let firebox = Build::with(&["bench", "mpi"]).profile(Profile::Release).bin("firebox")?;
    let mut command = Command::new(firebox);
    command.args(["runs", "--json"]).arg(event_files()?);
    Ok(command)
}

fn event_files() -> Result<PathBuf> {
    let folder = target_dir().join("bench-runs");
    let files = folder.join("files");
    install_once(&folder, "1", || script()?.arg("write").arg(&files).run()).map(|()| files)
}

fn script() -> Result<Command> {
    Ok(Python::with_torch("runs")?.script("event_files.py"))
}
