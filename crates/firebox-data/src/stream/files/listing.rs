//! Which files are the shards of a corpus.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firebox_core::{Context, Result, bail, ensure, warning};

use super::shard::{Format, Shard, shown, stem};

/// The bytes that are read to stamp the shards: of all together, and the least of each.
const SAMPLED_IN_ALL: u64 = 32 << 20;
const SAMPLED_AT_LEAST: u64 = 16 << 10;

/// The file at `path`, or the shards in that folder and those below it.
pub(crate) fn shards_at(path: &Path) -> Result<Vec<Arc<Shard>>> {
    if !path.is_dir() {
        return shards_of(vec![path.into()]);
    }
    let mut files = Vec::new();
    collect(path, &mut files)?;
    let (files, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| Format::of(file).is_some());
    ensure!(
        !files.is_empty(),
        "{} has no file that ends in .jsonl, .txt or .parquet, before any .gz or .zst",
        shown(path)
    );
    if !others.is_empty() {
        let others = some_of(others.iter().map(|file| shown(file)));
        warning!("these files are not text, JSON Lines or Parquet, and are left out: {others}");
    }
    named_within(path, files)
}

/// These files, named within the folder that holds them all.
pub(crate) fn shards_of(files: Vec<PathBuf>) -> Result<Vec<Arc<Shard>>> {
    let Some(first) = files.first() else { bail!("a corpus needs at least one file") };
    let mut folders = first.ancestors().skip(1);
    let folder = folders.find(|folder| files.iter().all(|file| file.starts_with(folder)));
    let folder = folder.map(PathBuf::from).unwrap_or_default();
    named_within(&folder, files)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let paths = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    for path in paths.context(|| format!("cannot list {}", shown(folder)))? {
        if is_no_data(&path) {
            continue;
        }
        match path.metadata().context(|| format!("cannot read {}", shown(&path)))?.is_dir() {
            true => collect(&path, files)?,
            false => files.push(path),
        }
    }
    Ok(())
}

/// Hidden files, markers such as Spark's `_SUCCESS`, and the notes that come with a data set.
fn is_no_data(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with(['.', '_'])
        || ["readme", "license"].contains(&name.trim_end_matches(".md").trim_end_matches(".txt"))
}

/// The shards in the order of their stems.
fn named_within(folder: &Path, files: Vec<PathBuf>) -> Result<Vec<Arc<Shard>>> {
    let sampled = (SAMPLED_IN_ALL / files.len() as u64).max(SAMPLED_AT_LEAST);
    let shards = files.into_iter().map(|path| {
        let parts = path.strip_prefix(folder).unwrap_or(&path).iter();
        let name = Vec::from_iter(parts.map(|part| part.to_string_lossy())).join("/");
        Shard::new(path, name, sampled).map(Arc::new)
    });
    let mut shards = shards.collect::<Result<Vec<_>>>()?;
    shards.sort_by_cached_key(|shard| stem(&shard.name).to_owned());
    for [one, other] in shards.array_windows() {
        ensure!(
            stem(&one.name) != stem(&other.name),
            "{one} and {other} look like the same shard twice: remove or rename one"
        );
    }
    Ok(shards)
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort();
    let more = names.split_off(names.len().min(5)).len();
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}
