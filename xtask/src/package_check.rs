use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo::{cargo, root, target_dir};
use crate::process::Run;
use crate::release::readme_block;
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

/// Uses the committed firebox from outside the checkout, as users will.
///
/// First cargo-semver-checks compares the API with that of each release. Then a new crate runs the
/// README's program, and the installed `firebox` reads its checkpoints: once from a git URL and once
/// from the archives of `cargo package`. Last, each backend's feature is compiled alone, short of
/// linking.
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

/// Builds and runs the README's project with `dependency`, and the program from `source`.
fn try_out(folder: &Path, dependency: &str, source: &[&str]) -> Result<()> {
    eprintln!("== firebox = {dependency}");
    let block = |language| readme_block(root(), language);
    let dependencies = block("toml")?;
    let others = Vec::from_iter(dependencies.lines().filter(|line| !line.starts_with("firebox")));
    let package = "[package]\nname = \"trial\"\nedition = \"2024\"";
    let manifest = format!("{package}\n{}\nfirebox = {dependency}\n", others.join("\n"));
    let project = folder.join("trial");
    fs::create_dir_all(project.join("src"))?;
    fs::write(project.join("Cargo.toml"), manifest)?;
    fs::write(project.join("src/main.rs"), block("rust")?)?;
    cargo_in(&project).arg("run").run()?;

    cargo_in(folder).args(["install", "--debug", "--root"]).arg(folder).args(source).run()?;
    let mut firebox = Command::new(folder.join("bin/firebox"));
    let listing = firebox.arg("checkpoint").arg(project.join("runs/sine/checkpoints")).read()?;
    ensure!(listing.contains("checkpoint-"), "the program found no checkpoint:\n{listing}");
    Ok(())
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
