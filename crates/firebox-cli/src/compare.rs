use std::io::Write;
use std::process::ExitCode;

use firebox_core::{Result, bail};

/// Not built yet.
#[derive(Debug, clap::Args)]
pub(crate) struct Compare {}

impl Compare {
    pub(crate) fn run(self, _out: &mut impl Write) -> Result<ExitCode> {
        bail!("this command is not built yet")
    }
}
