//! `firebox replay` and `firebox bisect`, on programs with planted faults.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod bisecting;
mod leaks;
mod nans;
mod replaying;

use std::path::{Path, PathBuf};
use std::process::Command;

use firebox_tests::programs::{Answer, built};
use serde_json::Value;
use tempfile::TempDir;

const PLANTED: &str = env!("CARGO_BIN_EXE_planted");

/// A folder in which `planted` and `firebox` are run.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, below: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(below)
    }

    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        // Burn loads an optimizer's state by way of its default device, which would be the GPU.
        command.current_dir(&self.0).env("BURN_DEVICE", "flex").args(words.split_whitespace());
        command
    }

    fn train(&self, settings: &str) -> Answer {
        Answer::of(&mut self.command(PLANTED, settings))
    }

    fn firebox(&self, words: &str) -> Answer {
        Answer::of(&mut self.command(built("firebox"), words))
    }

    fn replay(&self, words: &str, settings: &str) -> Answer {
        let mut command = self.command(built("firebox"), &format!("replay {words} --"));
        Answer::of(command.arg(PLANTED).args(settings.split_whitespace()))
    }

    /// The first iteration of `run` whose batch has `sample`, and the rank that gets it.
    fn first_with(&self, run: &str, sample: u64) -> (u64, usize) {
        let journal =
            std::fs::read_to_string(self.path(run).join("checkpoints/journal.jsonl")).unwrap();
        let has_it = |part: &Value| {
            part["samples"]["indices"].as_array().is_some_and(|all| all.contains(&sample.into()))
        };
        let found = journal.lines().find_map(|line| {
            let entry: Value = serde_json::from_str(line).unwrap();
            Some((
                entry["iteration"].as_u64()?,
                entry["ranks"].as_array()?.iter().position(has_it)?,
            ))
        });
        found.unwrap()
    }
}
