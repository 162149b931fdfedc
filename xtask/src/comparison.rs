//! Checks that call `firebox compare`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

/// A strict comparison of targets with one baseline.
#[derive(Clone)]
pub(crate) struct Comparison {
    pub(crate) firebox: PathBuf,
    pub(crate) baseline: PathBuf,
    pub(crate) flags: Vec<OsString>,
}

#[derive(Deserialize)]
struct Report {
    tensors: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    rel_diff: f64,
}

impl Comparison {
    /// Fails, with the report, unless `target` matches. Returns how closely it does, in words.
    pub(crate) fn expect_match(&self, target: &Path) -> Result<String> {
        let (code, report) = self.run(target, &["--json"])?;
        if code != Some(0) {
            bail!("{} should match:\n{}", target.display(), self.run(target, &[])?.1);
        }
        let Report { tensors } = serde_json::from_str(&report)?;
        let largest = tensors.iter().map(|row| row.rel_diff).fold(0.0, f64::max);
        Ok(format!("{} tensors match, with a rel_diff of at most {largest:.1e}", tensors.len()))
    }

    /// Fails, with the report, unless the title of the first divergence ends in `place`. Returns
    /// the report's headline.
    pub(crate) fn expect_divergence(&self, target: &Path, place: &str) -> Result<String> {
        let (code, report) = self.run(target, &[])?;
        match report.lines().next() {
            Some(headline) if code == Some(1) && headline.ends_with(place) => Ok(headline.into()),
            _ => bail!("{} should first diverge in `{place}`:\n{report}", target.display()),
        }
    }

    /// Leaves the report's page beside the target.
    fn run(&self, target: &Path, flags: &[&str]) -> Result<(Option<i32>, String)> {
        let mut command = Command::new(&self.firebox);
        command.args(["compare", "--strict", "--baseline-path"]).arg(&self.baseline);
        command.arg("--target-path").arg(target).arg("--html").arg(target.with_extension("html"));
        command.args(&self.flags).args(flags).stderr(Stdio::inherit());
        let output = command.output().context("cannot start `firebox`")?;
        Ok((output.status.code(), String::from_utf8_lossy(&output.stdout).into()))
    }
}
