//! Building the workspace.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::process::{Run, quiet_mesa};

/// Names one set of features for every build, so that Burn is compiled only once. CI sets it.
pub(crate) const FEATURES: &str = "FIREBOX_FEATURES";

/// All that a machine without CUDA can build, but for the slow builds of fusion and autotune.
pub(crate) const ALL_FEATURES: &[&str] = &[
    "flex",
    "ndarray",
    "wgpu",
    "burn021-ndarray",
    "burn021-wgpu",
    "mpi",
    "mlflow",
    "wandb",
    "parquet",
    "tokenizers",
    "zstd",
];

/// The kinds of data that each bring a large crate.
pub(crate) const DATA_FEATURES: &[&str] = &["parquet", "tokenizers", "zstd"];

/// The top folder of the workspace.
pub(crate) fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Cargo's build folder.
pub(crate) fn target_dir() -> PathBuf {
    let chosen = std::env::var_os("CARGO_TARGET_DIR");
    chosen.and_then(|dir| std::path::absolute(dir).ok()).unwrap_or_else(|| root().join("target"))
}

/// An empty folder in the build folder, for results that are worth a look afterwards.
pub(crate) fn fresh_dir(name: &str) -> Result<PathBuf> {
    let dir = target_dir().join(name);
    let cleared = if dir.exists() { std::fs::remove_dir_all(&dir) } else { Ok(()) };
    let made = cleared.and_then(|()| std::fs::create_dir_all(&dir));
    made.with_context(|| format!("cannot clear {}", dir.display()))?;
    Ok(dir)
}

/// Cargo, in the top folder.
pub(crate) fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).env("CARGO_TARGET_DIR", target_dir());
    quiet_mesa(&mut command);
    // `cargo run` sets these for xtask. Build scripts that watch them would run again.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_")) {
        command.env_remove(name);
    }
    command
}

/// A choice of features and profile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Build {
    features: Vec<String>,
    profile: Profile,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Profile {
    /// It optimises Burn's CPU kernels, and little else.
    #[default]
    Dev,
    /// The same with optimised examples, in which generic kernels are compiled.
    FastExamples,
    Release,
}

impl Build {
    /// The dev profile with these of the facade's features.
    pub(crate) fn with(features: &[&str]) -> Self {
        Self {
            features: features.iter().map(|&feature| feature.into()).collect(),
            profile: Profile::Dev,
        }
    }

    pub(crate) fn profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// A cargo command, such as `test`, on the whole workspace.
    pub(crate) fn command(&self, verb: &str) -> Command {
        let mut features = self.features.clone();
        // Optimising every backend would take far longer than another build.
        if self.profile == Profile::Dev {
            features.extend(std::env::var(FEATURES));
        }
        let mut command = cargo();
        command.args([verb, "--workspace", "--no-default-features"]);
        command.args(["--features", &features.join(",")]);
        command.args(match self.profile {
            Profile::Dev => &[][..],
            Profile::FastExamples => &[
                "--config=profile.dev.package.firebox.opt-level=2",
                "--config=profile.dev.package.firebox.debug-assertions=false",
            ],
            Profile::Release => &["--release"],
        });
        command
    }

    /// Builds a program and returns its path.
    pub(crate) fn bin(&self, name: &str) -> Result<PathBuf> {
        self.executable("--bin", name)
    }

    /// Builds an example and returns its path.
    pub(crate) fn example(&self, name: &str) -> Result<PathBuf> {
        self.executable("--example", name)
    }

    fn executable(&self, kind: &str, name: &str) -> Result<PathBuf> {
        let [path] = self.executables([(kind, name)])?;
        Ok(path)
    }

    /// Builds targets such as `("--bench", "update")` together, and returns their paths.
    pub(crate) fn executables<const N: usize>(
        &self,
        targets: [(&str, &str); N],
    ) -> Result<[PathBuf; N]> {
        let mut build = self.command("build");
        let built = artifacts(build.args(targets.iter().flat_map(|&(kind, name)| [kind, name])))?;
        let mut paths = std::array::from_fn(|_| PathBuf::new());
        for (path, (_, name)) in paths.iter_mut().zip(targets) {
            let artifact = built.iter().find(|artifact| artifact.target.name == name);
            path.clone_from(
                &artifact.with_context(|| format!("cargo built no `{name}`"))?.executable,
            );
        }
        Ok(paths)
    }

    /// Builds all tests, with the programs and examples that they run, and returns the tests.
    pub(crate) fn tests(&self) -> Result<Vec<Artifact>> {
        let mut built = artifacts(self.command("test").arg("--no-run"))?;
        built.retain(|artifact| artifact.profile.test);
        ensure!(!built.is_empty(), "cargo built no test");
        Ok(built)
    }
}

/// A program that cargo has built.
#[derive(Deserialize)]
pub(crate) struct Artifact {
    pub(crate) executable: PathBuf,
    manifest_path: PathBuf,
    target: Target,
    profile: Settings,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    src_path: PathBuf,
}

#[derive(Deserialize)]
struct Settings {
    test: bool,
}

impl Artifact {
    /// The folder of its package.
    pub(crate) fn package(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(root())
    }

    /// Its main file, from the top of the workspace.
    pub(crate) fn source(&self) -> &Path {
        self.target.src_path.strip_prefix(root()).unwrap_or(&self.target.src_path)
    }
}

fn artifacts(build: &mut Command) -> Result<Vec<Artifact>> {
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    Ok(messages.lines().flat_map(serde_json::from_str).collect())
}
