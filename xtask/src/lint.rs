use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo::{ALL_FEATURES, Build, cargo, root};
use crate::process::{Run, find};
use crate::python::Python;
use crate::tools::{install_once, micromamba, tools_dir};

const CARGO_DENY: &str = "0.19";

/// Runs rustfmt, clippy, rustdoc, cargo-deny, ruff and mypy, and checks which crates see Burn.
///
/// Needs Python, a C++ compiler, and Open MPI's headers with libclang. It installs the other tools.
#[derive(clap::Args)]
pub(crate) struct Lint {}

impl Lint {
    pub(crate) fn run(self) -> Result<()> {
        cargo().args(["fmt", "--all", "--check"]).run()?;
        check_who_sees_burn()?;
        lint_python()?;
        // The database of advisories would need a network.
        cargo_deny()?
            .args(["check", "--hide-inclusion-graph", "licenses", "bans", "sources"])
            .run()?;

        let build = Build::with(&[ALL_FEATURES, &["bench", "bench-wgpu", "libfuzzer"]].concat());
        build
            .command("clippy")
            .args(["--all-targets", "--keep-going", "--", "--deny", "warnings"])
            .run()?;
        build
            .command("doc")
            .args(["--no-deps", "--lib"])
            .env("RUSTDOCFLAGS", "--deny warnings")
            .run()
    }
}

/// Only the adapters, the kernels and the facade depend on Burn, and each line of it builds without the other.
fn check_who_sees_burn() -> Result<()> {
    let burn_crates = |package: &str, features: &[&str]| -> Result<Vec<String>> {
        let mut tree = cargo();
        tree.args(["tree", "--locked", "--prefix=none", "--package", package]).args(features);
        Ok(tree.read()?.lines().filter(|line| line.starts_with("burn")).map(Into::into).collect())
    };
    for folder in fs::read_dir(root().join("crates"))? {
        let package = folder?.file_name().to_string_lossy().into_owned();
        let found = burn_crates(&package, &["--all-features"])?;
        let may = ["firebox", "firebox-burn", "firebox-burn021", "firebox-kernels"]
            .contains(&package.as_str());
        ensure!(may != found.is_empty(), "{package} depends on these crates of Burn: {found:?}");
    }
    for (features, line) in
        [("flex,ndarray,wgpu", " v0.22."), ("burn021-ndarray,burn021-wgpu", " v0.21.")]
    {
        let features = format!("--features=fusion,autotune,{features}");
        let mut found = burn_crates("firebox", &["--no-default-features", &features])?;
        found.retain(|package| !package.contains(line));
        ensure!(found.is_empty(), "firebox with {features} also builds {found:?}");
    }
    Ok(())
}

fn lint_python() -> Result<()> {
    let python = Python::new("lint")?;
    let tool = |name| {
        let mut command = python.module(name);
        command.current_dir(root());
        command
    };
    tool("ruff").args(["check", "--no-cache"]).run()?;
    tool("ruff").args(["format", "--no-cache", "--check"]).run()?;
    // Each folder is a program of its own, and the libraries that it uses are not installed here.
    for folder in fs::read_dir(root().join("xtask/python"))? {
        let folder = folder?.path();
        let mut files = fs::read_dir(&folder)?.flatten();
        if files.any(|file| file.path().extension().is_some_and(|extension| extension == "py")) {
            let mut mypy = tool("mypy");
            mypy.args(["--strict", "--ignore-missing-imports", "--allow-subclassing-any"]);
            mypy.arg("--cache-dir").arg(tools_dir().join("mypy")).arg(folder).run()?;
        }
    }
    Ok(())
}

fn cargo_deny() -> Result<Command> {
    let folder = tools_dir().join("cargo-deny");
    install_once(&folder, CARGO_DENY, || {
        if find("micromamba").is_some() {
            return micromamba(&folder, &[&format!("cargo-deny={CARGO_DENY}")]);
        }
        let package = format!("cargo-deny@^{CARGO_DENY}");
        cargo().args(["install", "--locked", &package, "--root"]).arg(&folder).run()
    })?;
    let mut command = Command::new(folder.join("bin/cargo-deny"));
    command.current_dir(root());
    Ok(command)
}
