//! `firebox runs`, `report` and `sweep`, on the runs of a small `Fit` program.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod listing;
mod sweeping;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use firebox_tests::programs::{Answer, built};

const SMALL_FIT: &str = env!("CARGO_BIN_EXE_small_fit");

fn command(program: impl AsRef<Path>, folder: impl AsRef<Path>, words: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(folder).args(words.split_whitespace());
    command
}

fn firebox(folder: impl AsRef<Path>, words: &str) -> Answer {
    Answer::of(&mut command(built("firebox"), folder, words))
}

#[track_caller]
fn wait_until(mut has_come: impl FnMut() -> bool) {
    let since = Instant::now();
    while !has_come() {
        assert!(since.elapsed() < Duration::from_secs(120), "it has not come");
        std::thread::sleep(Duration::from_millis(5));
    }
}
