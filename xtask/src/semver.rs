//! Compares the public API with that of each release.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{cargo, root, target_dir};
use crate::process::Run;
use crate::release::RELEASES;
use crate::tools::{install_once, tools_dir};

const VERSION: &str = "0.51";

/// The features that add to a crate's API, for the crates that have any.
const FEATURES: &[(&str, &str)] = &[
    ("firebox", "burn,burn021,mlflow"),
    ("firebox-core", "testing"),
    ("firebox-loggers", "mlflow"),
];

/// Fails if a program that compiled against a release may not compile now.
pub(crate) fn check() -> Result<()> {
    let tool = tools_dir().join("cargo-semver-checks");
    install_once(&tool, VERSION, || {
        // Optimising it would take longer than all its checks.
        let mut install = cargo();
        install.args([
            "install",
            "--locked",
            "--debug",
            &format!("cargo-semver-checks@^{VERSION}"),
        ]);
        install.env("CARGO_PROFILE_DEV_DEBUG", "false").arg("--root").arg(&tool).run()
    })?;
    for release in RELEASES {
        let source = release.source()?;
        for folder in fs::read_dir(source.join("crates"))? {
            let folder = folder?.path();
            if !folder.join("src/lib.rs").exists() {
                continue;
            }
            let package = folder.file_name().unwrap_or_default();
            eprintln!("== {} against {}", package.display(), release.name());
            let mut check = Command::new(tool.join("bin/cargo-semver-checks"));
            check.current_dir(root()).env("CARGO_TARGET_DIR", target_dir());
            // It gives each crate a build folder of its own, and would compile Burn for each.
            check.env("CARGO_BUILD_BUILD_DIR", target_dir().join("semver-checks/build"));
            // Without the release type, a new version number could excuse any break.
            check.args(["semver-checks", "--release-type", "minor", "--only-explicit-features"]);
            let features = FEATURES.iter().filter(|(name, _)| package == *name);
            check.args(features.flat_map(|(_, features)| ["--features", features]));
            check.arg("--package").arg(package).arg("--baseline-root").arg(&folder).run()?;
        }
    }
    Ok(())
}
