//! The `firebox` program.

mod checkpoint;
mod compare;
mod profile;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Compares tensor dumps, reads profiles and verifies checkpoints.
#[derive(Debug, Parser)]
#[command(name = "firebox", version)]
enum Command {
    Compare(compare::Compare),
    Profile(profile::Profile),
    Checkpoint(checkpoint::Checkpoint),
}

/// The exit code of a wrong call or an unreadable input, which clap uses too.
const TROUBLE: u8 = 2;

fn main() -> ExitCode {
    let mut out = Output(io::stdout().lock());
    let result = match Command::parse() {
        Command::Compare(command) => command.run(&mut out),
        Command::Profile(command) => command.run(&mut out),
        Command::Checkpoint(command) => command.run(&mut out),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(TROUBLE)
    })
}

/// Standard output, whose reader may leave early, as `head` does. That keeps the exit code.
struct Output<W>(W);

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, closed: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(closed),
        result => result,
    }
}
