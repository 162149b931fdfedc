//! The `firebox` program.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod bisect;
mod checkpoint;
mod compare;
mod html_file;
mod output;
mod profile;
mod replay;
mod runs;
mod sweep;
mod wording;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::output::{Output, TROUBLE, complain};

/// Shows, sweeps and replays runs, compares their tensors, and reads their profiles and checkpoints.
#[derive(Debug, Parser)]
#[command(name = "firebox", version)]
enum Command {
    Runs(runs::Runs),
    Watch(runs::Watch),
    Report(runs::Report),
    Sweep(sweep::Sweep),
    Replay(replay::Replay),
    Bisect(bisect::Bisect),
    Compare(compare::Compare),
    Profile(profile::Profile),
    Checkpoint(checkpoint::Checkpoint),
}

fn main() -> ExitCode {
    let mut out = Output(io::stdout().lock());
    let result = match Command::parse() {
        Command::Runs(command) => command.run(&mut out),
        Command::Watch(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Sweep(command) => command.run(&mut out),
        Command::Replay(command) => command.run(&mut out),
        Command::Bisect(command) => command.run(&mut out),
        Command::Compare(command) => command.run(&mut out),
        Command::Profile(command) => command.run(&mut out),
        Command::Checkpoint(command) => command.run(&mut out),
    };
    result.unwrap_or_else(|error| {
        complain(format_args!("error: {error}"));
        ExitCode::from(TROUBLE)
    })
}
