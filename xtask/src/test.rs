use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{ALL_FEATURES, Build, DATA_FEATURES};
use crate::process::{Run, quiet_mesa};
use crate::side_by_side::run_side_by_side;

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
        if self.arguments.is_empty() {
            return run_all(&build);
        }
        // Some tests run the examples and the `firebox` program, which cargo would not build for a chosen test.
        build.command("build").args(["--examples", "--bins"]).run()?;
        build.command("test").arg("--no-fail-fast").args(self.arguments).hand_over()
    }
}

/// Does what `cargo test --no-fail-fast` does, but not one test program after another.
fn run_all(build: &Build) -> Result<()> {
    let mut doctests = build.command("test");
    doctests.args(["--doc", "--no-fail-fast"]);
    let mut programs = vec![("the doctests".to_owned(), doctests)];
    for test in build.tests()? {
        let mut command = Command::new(&test.executable);
        quiet_mesa(command.current_dir(test.package()));
        programs.push((test.source().display().to_string(), command));
    }
    run_side_by_side(programs)
}
