//! Installing tools beside the build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::target_dir;
use crate::process::{Run, require};

/// Where installed tools are kept: `FIREBOX_TOOLS`, or else in the build folder.
pub(crate) fn tools_dir() -> PathBuf {
    std::env::var_os("FIREBOX_TOOLS").map_or_else(|| target_dir().join("tools"), PathBuf::from)
}

/// Fills `folder` anew, unless an installation of the same `contents` was completed there.
pub(crate) fn install_once(
    folder: &Path,
    contents: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let stamp = folder.join("installed.txt");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == contents) {
        return Ok(());
    }
    eprintln!("installing into {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    install()?;
    Ok(fs::write(stamp, contents)?)
}

/// Installs packages of conda-forge into `folder`.
pub(crate) fn micromamba(folder: &Path, packages: &[&str]) -> Result<()> {
    let remedy = format!("it is needed to install {}", packages.join(" "));
    Command::new(require("micromamba", &remedy)?)
        .args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"])
        .arg(folder)
        .args(packages)
        .run()
}
