use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use crate::cargo::{ALL_FEATURES, FEATURES, cargo, root};
use crate::interop::Check;
use crate::process::Run;
use crate::side_by_side::run_side_by_side;

/// The main job's options, for each of the runs that must learn the digits.
const TRAININGS: [&str; 6] = [
    "--backend burn021-ndarray",
    "--backend wgpu",
    "--backend burn021-wgpu",
    "--backend ndarray",
    "--backend flex",
    "--ranks 2",
];
const LEAST_ACCURACY: f64 = 0.97;

/// Runs every check, on one build with all backends. `.ci/run` installs what it needs.
#[derive(clap::Args)]
pub(crate) struct Ci {}

impl Ci {
    pub(crate) fn run(self) -> Result<()> {
        // These hold cargo's lock for long, or race against a running job. The last installs
        // PyTorch, which other checks share.
        for words in ["test", "lint", "compat", "interop runs"] {
            let ((name, mut command), started) = (task(words), Instant::now());
            eprintln!("\n== {name}");
            command.run()?;
            eprintln!("== {name}: passed in {:.0?}", started.elapsed());
        }

        let others = Check::value_variants().iter().filter(|&&check| check != Check::Runs);
        // The longest is the last, and should start first.
        let mut tasks =
            Vec::from_iter(others.rev().map(|check| task(&format!("interop {}", check.name()))));
        let runs = tempfile::tempdir()?;
        let out = |options: &str| runs.path().join(options.replace(' ', "="));
        for options in TRAININGS {
            let (name, mut command) = task(&format!("train {options}"));
            command.arg("--out").arg(out(options));
            tasks.push((name, command));
        }
        tasks.extend([task("parity"), conformance("engine")?, conformance("metrics")?]);
        run_side_by_side(tasks)?;
        TRAININGS.into_iter().try_for_each(|options| {
            check_accuracy(&out(options)).with_context(|| format!("cargo xtask train {options}"))
        })
    }
}

/// `cargo xtask <words>` with its name. There a missing tool fails a test rather than skips it.
fn task(words: &str) -> (String, Command) {
    let mut command = cargo();
    command.env(FEATURES, ALL_FEATURES.join(",")).env("CI", "true");
    // Nothing is edited between the builds.
    command.env("CARGO_INCREMENTAL", "0");
    command.arg("xtask").args(words.split(' '));
    (format!("cargo xtask {words}"), command)
}

fn conformance(kind: &str) -> Result<(String, Command)> {
    let (name, mut command) = task(&format!("conformance {kind}"));
    let files = fs::read_dir(root().join("tests/cases").join(kind))?.flatten();
    command.args(files.map(|file| file.path()).filter(|path| !path.ends_with("README.md")));
    Ok((name, command))
}

fn check_accuracy(run: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Summary {
        test_accuracy: f64,
    }
    let Summary { test_accuracy } = serde_json::from_slice(&fs::read(run.join("summary.json"))?)?;
    ensure!(test_accuracy >= LEAST_ACCURACY, "{test_accuracy} is below {LEAST_ACCURACY}");
    Ok(())
}
