//! The `firebox` program.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod checkpoint;
mod compare;
mod output;
mod profile;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::output::{Output, TROUBLE, complain};

/// Compares tensor dumps, reads profiles and verifies checkpoints.
#[derive(Debug, Parser)]
#[command(name = "firebox", version)]
enum Command {
    Compare(compare::Compare),
    Profile(profile::Profile),
    Checkpoint(checkpoint::Checkpoint),
}

fn main() -> ExitCode {
    let mut out = Output(io::stdout().lock());
    let result = match Command::parse() {
        Command::Compare(command) => command.run(&mut out),
        Command::Profile(command) => command.run(&mut out),
        Command::Checkpoint(command) => command.run(&mut out),
    };
    result.unwrap_or_else(|error| {
        complain(format_args!("error: {error}"));
        ExitCode::from(TROUBLE)
    })
}
