//! The examples, run as the programs that they are.

#![cfg(feature = "flex")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod debugging;
mod digits_file;
#[cfg(all(unix, feature = "tokenizers"))]
mod fine_tuning;
#[cfg(unix)]
mod killing;
mod other_examples;
mod pretraining;
#[cfg(feature = "mpi")]
mod ranks;
#[cfg(all(unix, feature = "tokenizers"))]
mod tiny_bert;
mod training;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use firebox_tests::programs::built;
use serde_json::Value;

/// The path of a built example.
fn example(name: &str) -> PathBuf {
    built(&format!("examples/{name}"))
}

/// The main job on `backend`, writing into `out`.
fn train(backend: &str, out: &Path) -> Command {
    let is_older = backend.starts_with("burn021");
    let mut command = Command::new(example(if is_older { "train021" } else { "train" }));
    command.args(["--backend", backend, "--out"]).arg(out);
    // Burn loads an optimizer's state by way of its default device, which would be the GPU.
    command.envs((!is_older).then_some(("BURN_DEVICE", backend)));
    command
}

/// The net with BatchNorm and dropout, except where its convolutions are compiled in the example,
/// which is not optimised here.
fn small_model(backend: &str) -> &'static str {
    if backend == "burn021-ndarray" { "--model=mlp" } else { "--model=cnn" }
}

#[track_caller]
fn succeeds(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output
}

fn summary(out: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(out.join("summary.json")).unwrap()).unwrap()
}
