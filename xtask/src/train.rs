use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::job::{Launch, Words};
use crate::process::Run;

/// Trains a network on the digits or on Fashion-MNIST, and prints its held-out accuracy.
#[derive(clap::Args)]
pub(crate) struct Train {
    #[command(flatten)]
    words: Words,
}

impl Train {
    /// Runs the main job as `cargo xtask train <options>` would.
    pub(crate) fn with(options: impl IntoIterator<Item = impl Into<OsString>>) -> Result<()> {
        command(&Launch::of(options)?)?.run()
    }

    pub(crate) fn run(self) -> Result<()> {
        command(&self.words.launch())?.hand_over()
    }
}

fn command(launch: &Launch) -> Result<Command> {
    let backend = launch.backend();
    let example = if backend.starts_with("burn021") { "train021" } else { "train" };
    let mut command = launch.job(example, &[])?;
    command.args(["--backend", &backend]);
    Ok(command)
}
