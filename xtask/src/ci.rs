use std::ffi::OsStr;
use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::cargo::{ALL_FEATURES, FEATURES, cargo, root};
use crate::process::Run;

const LEAST_ACCURACY: f64 = 0.97;

/// Runs every check, on one build with all backends. `.ci/run` installs what it needs.
#[derive(clap::Args)]
pub(crate) struct Ci {}

impl Ci {
    pub(crate) fn run(self) -> Result<()> {
        task(&["test"], None::<&str>)?;
        task(&["lint"], None::<&str>)?;
        for kind in ["engine", "metrics"] {
            let files = fs::read_dir(root().join("tests/cases").join(kind))?.flatten();
            let cases = files.map(|file| file.path()).filter(|path| !path.ends_with("README.md"));
            task(&["conformance", kind], cases)?;
        }
        for backend in ["flex", "ndarray", "wgpu", "burn021-ndarray", "burn021-wgpu"] {
            learns_the_digits(&["train", "--backend", backend])?;
        }
        learns_the_digits(&["train", "--ranks", "2"])?;
        task(&["compat"], None::<&str>)?;
        task(&["parity"], None::<&str>)?;
        task(&["interop"], None::<&str>)
    }
}

/// Runs `cargo xtask <words> <more>`, where a missing tool fails a test rather than skips it.
fn task(words: &[&str], more: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    let (name, started) = (words.join(" "), Instant::now());
    eprintln!("\n== cargo xtask {name}");
    let mut command = cargo();
    command.env(FEATURES, ALL_FEATURES.join(",")).env("CI", "true");
    command.arg("xtask").args(words).args(more).run()?;
    eprintln!("== cargo xtask {name}: passed in {:.0?}", started.elapsed());
    Ok(())
}

fn learns_the_digits(words: &[&str]) -> Result<()> {
    #[derive(Deserialize)]
    struct Summary {
        test_accuracy: f64,
    }
    let out = tempfile::tempdir()?;
    task(words, [OsStr::new("--out"), out.path().as_os_str()])?;
    let Summary { test_accuracy } =
        serde_json::from_slice(&fs::read(out.path().join("summary.json"))?)?;
    ensure!(test_accuracy >= LEAST_ACCURACY, "{test_accuracy} is below {LEAST_ACCURACY}");
    Ok(())
}
