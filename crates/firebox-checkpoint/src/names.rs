//! The names in a run folder and in a checkpoint. Whatever has another name is never touched.

use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::{Context, Result};

/// The version of the format that is written, and the newest that is read.
pub(crate) const FORMAT: u64 = 2;

pub(crate) const MANIFEST: &str = "manifest.json";
/// The manifest's own checksum, as `sha256sum` writes it.
pub(crate) const SEAL: &str = "manifest.sha256";
pub(crate) const WEIGHTS: &str = "weights.safetensors";
pub(crate) const AVERAGED: &str = "averaged.safetensors";
pub(crate) const OTHER_TENSORS: &str = "state.safetensors";
pub(crate) const TREE: &str = "state.cbor";

pub(crate) const LOCK: &str = ".firebox-lock";
pub(crate) const RUN_ID: &str = ".firebox-checkpoints";
pub(crate) const BEST: &str = "best.safetensors";
pub(crate) const BEST_AVERAGED: &str = "best.averaged.safetensors";
pub(crate) const LATEST: &str = "latest.safetensors";
pub(crate) const LATEST_AVERAGED: &str = "latest.averaged.safetensors";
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

pub(crate) fn is_scratch(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH))
}
