use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::cargo::{cargo, root, target_dir};
use crate::process::Run;
use crate::release::code_block;
use crate::semver;

/// With the last two, as users build for a GPU.
const BACKENDS: [&str; 7] = [
    "flex",
    "ndarray",
    "wgpu",
    "burn021-ndarray",
    "burn021-wgpu",
    "wgpu,fusion,autotune",
    "burn021-wgpu,fusion,autotune",
];

/// Of the tutorial's model. A guess gets a third.
const LEAST_ACCURACY: f64 = 0.9;

/// Uses the committed firebox from outside the checkout, as users will.
///
/// First cargo-semver-checks compares the API with that of each release. Then a new crate runs the
/// README's program and the tutorial's, which uses the kernels, and the installed `firebox` reads their
/// runs: once from a git URL and once from the archives of `cargo package`. Last, each backend's feature
/// is compiled alone, short of linking.
#[derive(clap::Args)]
pub(crate) struct PackageCheck {
    /// Also compiles `cuda`, for which Burn's build downloads LLVM from the internet.
    #[arg(long)]
    cuda: bool,
    /// Stops after the comparison of the API.
    #[arg(long)]
    api_only: bool,
}

impl PackageCheck {
    pub(crate) fn run(self) -> Result<()> {
        semver::check()?;
        if self.api_only {
            return Ok(());
        }

        let scratch = tempfile::tempdir()?;
        let url = format!("file://{}", root().display());
        let from_git = format!("{{ git = {url:?} }}");
        try_out(&scratch.path().join("git"), &from_git, &["--git", &url, "firebox-cli"])?;

        let (folder, version) = (scratch.path().join("archives"), env!("CARGO_PKG_VERSION"));
        let program = unpack_archives(&folder)?.join(format!("firebox-cli-{version}"));
        try_out(&folder, &format!("{version:?}"), &["--path", &program.to_string_lossy()])?;

        for features in BACKENDS.into_iter().chain(self.cuda.then_some("cuda")) {
            eprintln!("== {features} alone");
            let mut check = cargo();
            check.args([
                "check",
                "--package=firebox",
                "--lib",
                "--examples",
                "--no-default-features",
            ]);
            check.args(["--features", features]).run()?;
        }
        if !self.cuda {
            println!("skipped `cuda`: --cuda adds it");
        }
        println!("firebox works from git and from its archives, and these backends build alone");
        Ok(())
    }
}

/// Cargo in `folder`, with a build folder that outlasts it.
fn cargo_in(folder: &Path) -> Command {
    let mut command = cargo();
    command.current_dir(folder).env("CARGO_TARGET_DIR", target_dir().join("package-check"));
    command.env("CARGO_PROFILE_DEV_DEBUG", "false");
    command
}

/// Runs both programs with `dependency`, and reads their runs with the `firebox` from `source`.
fn try_out(folder: &Path, dependency: &str, source: &[&str]) -> Result<()> {
    eprintln!("== firebox = {dependency}");
    let project = folder.join("trial");
    write_project(&project, dependency)?;
    cargo_in(folder).args(["install", "--debug", "--root"]).arg(folder).args(source).run()?;
    let firebox = |words: &str| {
        Command::new(folder.join("bin/firebox")).current_dir(&project).args(words.split(' ')).read()
    };

    cargo_in(&project).args(["run", "--bin=readme"]).run()?;
    let listing = firebox("checkpoint runs/sine/checkpoints")?;
    ensure!(listing.contains("checkpoint-"), "the program found no checkpoint:\n{listing}");

    cargo_in(&project).args(["run", "--bin=tutorial", "--", "out=spiral", "epochs=3"]).run()?;
    let listing: Value = serde_json::from_str(&firebox("runs --json spiral")?)?;
    let accuracy = &listing["runs"][0]["metrics"]["val/accuracy"]["max"];
    let has_learnt = accuracy.as_f64().is_some_and(|accuracy| accuracy >= LEAST_ACCURACY);
    ensure!(has_learnt, "the tutorial's model has not learnt the spiral:\n{listing:#}");
    // A layer that falls back to Burn's own warns, and the status file keeps the warnings.
    let status = fs::read_to_string(project.join("spiral/logs/version_0/.firebox-status"))?;
    let warnings = &serde_json::from_str::<Value>(&status)?["warnings"];
    ensure!(warnings.as_array().is_some_and(Vec::is_empty), "the tutorial warns: {warnings}");
    Ok(())
}

fn write_project(project: &Path, dependency: &str) -> Result<()> {
    let (readme, tutorial) = (root().join("README.md"), root().join("docs/tutorial.md"));
    let listed = code_block(&readme, "toml")?;
    let others = Vec::from_iter(listed.lines().filter(|line| !line.starts_with("firebox")));
    let others = others.join("\n");
    let manifest = format!(
        r#"[package]
name = "trial"
edition = "2024"
{others}
firebox = {dependency}
serde = {{ version = "1", features = ["derive"] }}
[profile.dev.package]
firebox-cpu.opt-level = 3
"#
    );
    let programs = project.join("src/bin");
    fs::create_dir_all(&programs)?;
    fs::write(project.join("Cargo.toml"), manifest)?;
    fs::write(programs.join("readme.rs"), code_block(&readme, "rust")?)?;
    Ok(fs::write(programs.join("tutorial.rs"), code_block(&tutorial, "rust")?)?)
}

/// Unpacks every crate, and has cargo take them in place of the registry's anywhere in `folder`.
fn unpack_archives(folder: &Path) -> Result<PathBuf> {
    let crates = fs::read_dir(root().join("crates"))?;
    let names =
        Vec::from_iter(crates.flatten().map(|entry| entry.file_name().display().to_string()));
    let packages = names.iter().flat_map(|name| ["--package", name]);
    cargo().args(["package", "--no-verify"]).args(packages).run()?;

    let (unpacked, mut config) = (folder.join("crates"), String::from("[patch.crates-io]\n"));
    fs::create_dir_all(&unpacked)?;
    for name in names {
        let stem = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let archive = target_dir().join("package").join(format!("{stem}.crate"));
        // With the archive's own times, cargo would take changed files for unchanged ones.
        Command::new("tar").arg("-xzmf").arg(archive).current_dir(&unpacked).run()?;
        config += &format!("{name} = {{ path = {:?} }}\n", unpacked.join(stem));
    }
    fs::create_dir_all(folder.join(".cargo"))?;
    fs::write(folder.join(".cargo/config.toml"), config)?;
    Ok(unpacked)
}
