use std::ffi::OsString;

use anyhow::Result;

use crate::cargo::{ALL_FEATURES, Build, DATA_FEATURES};
use crate::process::Run;

/// Runs the tests, with flex as Burn's backend. They need nothing but Rust and a C compiler.
#[derive(clap::Args)]
pub(crate) struct Test {
    /// Tests every backend of both lines of Burn, and MPI. Needs Open MPI and a wgpu adapter.
    #[arg(long)]
    all: bool,
    /// Passed to `cargo test`, such as a part of a test's name.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Test {
    pub(crate) fn run(self) -> Result<()> {
        let usual = [&["flex", "mlflow", "wandb"], DATA_FEATURES].concat();
        let build = Build::with(if self.all { ALL_FEATURES } else { &usual });
        // Some tests run the examples and the `firebox` program, which cargo would not build for a chosen test.
        build.command("build").args(["--examples", "--bins"]).run()?;
        build.command("test").arg("--no-fail-fast").args(self.arguments).hand_over()
    }
}
