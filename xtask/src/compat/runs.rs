//! Runs that a release begins and today's build finishes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::programs::Programs;
use crate::process::Run;

/// One program's run, in a current directory of its own.
pub(super) struct Job {
    pub(super) program: &'static str,
    arguments: &'static str,
    pub(super) checkpoints: &'static str,
    /// The release is killed once it has saved this iteration, in mid-epoch.
    killed_after: u64,
    /// Besides the weights, the files that must not show the kill or the version.
    results: &'static [&'static str],
}

pub(super) const JOBS: [Job; 5] = [
    Job {
        program: "readme",
        arguments: "",
        checkpoints: "runs/sine",
        killed_after: 100,
        results: &[],
    },
    Job {
        program: "train",
        arguments: "--out . --epochs 1 --checkpoint-every 7 --profile",
        checkpoints: "checkpoints",
        killed_after: 28,
        results: &["logs/version_0/metrics.csv"],
    },
    Job {
        program: "train021",
        arguments: "--out . --epochs 1 --checkpoint-every 7 --backend burn021-ndarray --model mlp",
        checkpoints: "checkpoints",
        killed_after: 14,
        results: &["logs/version_0/metrics.csv"],
    },
    Job {
        program: "gan",
        arguments: "--out . --steps 50 --checkpoint-every 25",
        checkpoints: "checkpoints",
        killed_after: 25,
        results: &["metrics.csv", "weights.safetensors"],
    },
    Job {
        program: "char_lm",
        arguments: "text --out . --steps 12 --checkpoint-every 4 --validate-every 6",
        checkpoints: "checkpoints",
        killed_after: 4,
        results: &["metrics.csv", "weights.safetensors"],
    },
];

#[derive(Deserialize)]
struct Manifest {
    iteration: u64,
    stopped: Option<String>,
}

impl Job {
    /// Compares a run of today's build, and one that it takes over from the release, with their
    /// twin: the release's unbroken run. Returns the twin's folder.
    pub(super) fn check(
        &self,
        released: &Programs,
        current: &Programs,
        folder: &Path,
        source: &Path,
    ) -> Result<PathBuf> {
        let [twin, resumed, fresh] =
            ["twin", "resumed", "fresh"].map(|run| folder.join(self.program).join(run));
        for run in [&twin, &resumed, &fresh] {
            fs::create_dir_all(run)?;
            fs::copy(source.join("LICENSE-MIT"), run.join("text"))?;
        }
        self.finish(released, &twin)?;
        let iteration = self.leave_half_done(released, &resumed)?;
        let said = self.finish(current, &resumed)?;
        let resumes = said.contains(&format!("resuming from iteration {iteration} "));
        ensure!(resumes && !said.contains("warning"), "it did not simply resume:\n{said}");
        self.finish(current, &fresh)?;

        let weights = format!("{}/latest.safetensors", self.checkpoints);
        for file in self.results.iter().chain([&weights.as_str()]) {
            let read = |run: &Path| {
                fs::read(run.join(file)).with_context(|| format!("{} lacks {file}", run.display()))
            };
            for run in [&resumed, &fresh] {
                ensure!(
                    read(run)? == read(&twin)?,
                    "{file} in {} is not its twin's",
                    run.display()
                );
            }
        }
        println!("{}: resumed from iteration {iteration}, to the release's bits", self.program);
        Ok(twin)
    }

    /// Replays an iteration of the release's own `run`, which has no journal, with today's build.
    pub(super) fn check_replay(
        &self,
        firebox: &Path,
        current: &Programs,
        run: &Path,
    ) -> Result<()> {
        let (job, dumps, before) = (self.command(current, run), tempfile::tempdir()?, files(run)?);
        let mut replay = Command::new(firebox);
        replay.args([
            "replay",
            self.checkpoints,
            "--iteration",
            &(self.killed_after + 1).to_string(),
        ]);
        replay
            .arg("--dump")
            .arg(dumps.path())
            .arg("--")
            .arg(job.get_program())
            .args(job.get_args());
        replay.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let said = replay.current_dir(run).read()?;
        ensure!(files(run)? == before, "the replay has changed {}", run.display());
        let names = files(dumps.path())?.into_keys().map(|path| path.display().to_string());
        ensure!(String::from_iter(names).contains("name=grad__param__"), "no gradients:\n{said}");
        Ok(())
    }

    fn command(&self, programs: &Programs, run: &Path) -> Command {
        let mut command = programs.command(self.program);
        command.args(self.arguments.split_whitespace()).current_dir(run).stdout(Stdio::null());
        command
    }

    /// Returns the run's standard error.
    fn finish(&self, programs: &Programs, run: &Path) -> Result<String> {
        let output = self.command(programs, run).output()?;
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        ensure!(output.status.success(), "it ended with {}:\n{said}", output.status);
        Ok(said)
    }

    /// Returns the iteration of the last checkpoint before the kill.
    fn leave_half_done(&self, programs: &Programs, run: &Path) -> Result<u64> {
        let mut child = self.command(programs, run).stderr(Stdio::null()).spawn()?;
        let is_due = || self.newest(run).is_some_and(|saved| saved.iteration >= self.killed_after);
        while !is_due() && child.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill()?;
        child.wait()?;
        match self.newest(run) {
            Some(Manifest { iteration: iteration @ 1.., stopped: None }) => Ok(iteration),
            _ => bail!("the release left no half-done run in {}", run.display()),
        }
    }

    fn newest(&self, run: &Path) -> Option<Manifest> {
        let entries = fs::read_dir(run.join(self.checkpoints)).ok()?.flatten();
        let checkpoints = entries.filter(|e| e.file_name().to_string_lossy().starts_with("check"));
        let newest = checkpoints.map(|entry| entry.path()).max()?;
        serde_json::from_slice(&fs::read(newest.join("manifest.json")).ok()?).ok()
    }
}

/// The bytes of each file below `folder`.
fn files(folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut all = BTreeMap::new();
    for child in fs::read_dir(folder)? {
        match child?.path() {
            path if path.is_dir() => all.extend(files(&path)?),
            path => _ = all.insert(path.clone(), fs::read(path)?),
        }
    }
    Ok(all)
}
