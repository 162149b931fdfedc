use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cargo::Build;
use crate::process::Run;

/// Replays files of recorded cases through the public API.
#[derive(clap::Args)]
pub(crate) struct Conformance {
    /// What the cases test.
    #[arg(value_parser = ["engine", "metrics"])]
    pub(crate) kind: String,
    /// Files in the format of those under tests/cases.
    #[arg(required = true)]
    pub(crate) files: Vec<PathBuf>,
}

impl Conformance {
    pub(crate) fn run(self) -> Result<()> {
        let program = Build::default().bin("conformance")?;
        Command::new(program).args([&self.kind, "--"]).args(self.files).hand_over()
    }
}
