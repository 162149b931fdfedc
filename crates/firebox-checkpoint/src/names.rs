//! The names in a run folder. Whatever has another name is the user's, and is never touched.

use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::{Context, Result};

pub(crate) const LOCK: &str = ".firebox-lock";
pub(crate) const BEST: &str = "best.safetensors";
pub(crate) const LATEST: &str = "latest.safetensors";
/// Starts the name of what is being written or deleted, and so is of no use after a crash.
pub(crate) const SCRATCH: &str = ".firebox-scratch-";
/// Starts the name of a checkpoint that was set aside.
pub(crate) const DAMAGED: &str = "damaged-";

/// The number orders checkpoints, as several can have one iteration. The rest is for people.
pub(crate) fn checkpoint(number: u64, iteration: u64) -> String {
    format!("checkpoint-{number:06}-iteration-{iteration}")
}

/// The number in a name that [`checkpoint`] made.
pub(crate) fn number_of(name: &str) -> Option<u64> {
    let (number, iteration) = name.strip_prefix("checkpoint-")?.split_once("-iteration-")?;
    let (number, iteration) = (number.parse().ok()?, iteration.parse().ok()?);
    (checkpoint(number, iteration) == name).then_some(number)
}

/// The names in `folder` that are text, as all of ours are.
pub(crate) fn all_in(folder: &Path) -> Result<Vec<String>> {
    let listing = || format!("cannot list {}", folder.display());
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).context(listing)? {
        names.extend(entry.context(listing)?.file_name().into_string());
    }
    Ok(names)
}

/// The checkpoints in `folder`, oldest first.
pub(crate) fn checkpoints_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = all_in(folder)?.into_iter();
    let mut numbered: Vec<_> = names.filter_map(|name| Some((number_of(&name)?, name))).collect();
    numbered.sort();
    Ok(numbered.into_iter().map(|(_, name)| folder.join(name)).collect())
}

/// `path` with `prefix` before its last component.
pub(crate) fn prefixed(prefix: &str, path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!("{prefix}{name}"))
}
