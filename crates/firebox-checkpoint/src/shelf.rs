//! The blocking work in a run folder: commit, prune, and find the checkpoint to resume from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use firebox_core::{Context, Error, HostTensor, Result};

use crate::disk::Disk;
use crate::fault::is_damage;
use crate::lock::Lock;
use crate::manifest::{Manifest, OTHER_TENSORS, TREE, WEIGHTS};
use crate::names::{self, BEST, DAMAGED, LATEST, SCRATCH};
use crate::retention::{self, Retention};
use crate::snapshot::Snapshot;
use crate::tree::Parts;
use crate::{Saved, Summary, tensor_file};

pub(crate) struct Shelf {
    folder: PathBuf,
    disk: Disk,
    /// The checkpoints whose manifests can be read, oldest first.
    kept: Vec<Saved>,
    next_number: u64,
    /// The checkpoint that each stable name is known to stand for.
    linked: BTreeMap<&'static str, PathBuf>,
    pub(crate) warnings: Vec<String>,
    _lock: Lock,
}

impl Shelf {
    pub(crate) fn open(folder: &Path, disk: Disk) -> Result<Self> {
        disk.create_folders(folder)?;
        let mut warnings = Vec::new();
        let lock = Lock::take(folder, &mut warnings)?;
        let mut kept = Vec::new();
        for path in names::checkpoints_in(folder)? {
            match Saved::open(path) {
                Ok(saved) => kept.push(saved),
                Err(error) if is_damage(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let names = names::all_in(folder)?;
        let numbers = names.iter().filter_map(|n| names::number_of(n.trim_start_matches(DAMAGED)));
        let next_number = numbers.max().unwrap_or(0).saturating_add(1);
        for leftover in names.iter().filter(|name| name.starts_with(SCRATCH)) {
            disk.remove(&folder.join(leftover))?;
        }
        let (folder, linked) = (folder.into(), BTreeMap::new());
        Ok(Self { folder, disk, kept, next_number, linked, warnings, _lock: lock })
    }

    pub(crate) fn summaries(&self) -> Vec<&Summary> {
        self.kept.iter().map(Saved::summary).collect()
    }

    pub(crate) fn resume(&mut self) -> Result<Option<(Saved, Snapshot)>> {
        let mut passed_over = Vec::new();
        for path in names::checkpoints_in(&self.folder)?.into_iter().rev() {
            match Saved::open(&path).and_then(|saved| Ok((saved.snapshot()?, saved))) {
                Ok((snapshot, saved)) => {
                    for (path, damage) in passed_over {
                        self.set_aside(path, &damage)?;
                    }
                    // A crash can come between a commit and this.
                    self.refresh_stable_names()?;
                    return Ok(Some((saved, snapshot)));
                }
                Err(error) if is_damage(&error) => passed_over.push((path, error)),
                Err(error) => return Err(error),
            }
        }
        // They all stay where they are, so that the next attempt does not start from zero either.
        let count = passed_over.len();
        let Some((_, newest)) = passed_over.into_iter().next() else { return Ok(None) };
        let folder = self.folder.display();
        Err(newest.context(format!(
            "every checkpoint in {folder} is damaged (there are {count}); repair one, or move \
             them away to start again"
        )))
    }

    fn set_aside(&mut self, path: PathBuf, damage: &Error) -> Result<()> {
        let mut aside = names::prefixed(DAMAGED, &path);
        while aside.exists() {
            aside = names::prefixed(DAMAGED, &aside);
        }
        self.disk.rename(&path, &aside)?;
        self.kept.retain(|saved| saved.path() != path);
        let aside = aside.display();
        self.warnings.push(format!("{damage}; it is kept as {aside}, and an older one is used"));
        Ok(())
    }

    pub(crate) fn save(&mut self, snapshot: Snapshot, retention: Retention) -> Result<()> {
        let iteration = snapshot.summary().iteration;
        let cannot_save = || format!("cannot save the checkpoint of iteration {iteration}");
        snapshot.check().context(cannot_save)?;
        let parts = Parts::split(&snapshot);
        let non_finite = parts.of_user().filter(|(_, tensor)| !is_finite(tensor));
        let non_finite: BTreeSet<_> = non_finite.map(|(name, _)| name.clone()).collect();
        // Some buffers, such as masks, hold infinities from the start; those are no sign of harm.
        if let Some(good) = self.kept.last()
            && let Some(name) = non_finite.difference(&good.manifest.non_finite).next()
        {
            self.warnings.push(format!(
                "iteration {iteration} was not saved, because `{name}` holds a NaN or an infinity; \
                 the last good checkpoint is {}",
                good.path().display()
            ));
            return Ok(());
        }
        let manifest = Manifest::new(snapshot.summary(), snapshot.ranks().len(), non_finite);
        self.commit(&parts, manifest, iteration).context(cannot_save)?;
        self.refresh_stable_names()
            .and_then(|()| self.prune(retention))
            .context(|| format!("the checkpoint of iteration {iteration} is saved, but"))
    }

    fn commit(&mut self, parts: &Parts, mut manifest: Manifest, iteration: u64) -> Result<()> {
        let path = self.folder.join(names::checkpoint(self.next_number, iteration));
        self.next_number = self.next_number.saturating_add(1);
        let (disk, draft) = (&self.disk, &names::prefixed(SCRATCH, &path));
        let mut write = || {
            disk.create_folder(draft)?;
            for (name, tensors) in
                [(WEIGHTS, &parts.weights), (OTHER_TENSORS, &parts.other_tensors)]
            {
                manifest.add_file(disk, draft, name, |out| tensor_file::write(tensors, out))?;
            }
            manifest.add_file(disk, draft, TREE, |out| parts.write_tree(out))?;
            manifest.write(disk, draft)?;
            disk.sync_folder(draft)?;
            disk.rename(draft, &path)
        };
        // This frees a full disk at once. If it fails too, the next `open` does it.
        write().inspect_err(|_| drop(disk.remove(draft)))?;
        self.kept.push(Saved::new(path, manifest));
        self.disk.sync_folder(&self.folder)
    }

    fn refresh_stable_names(&mut self) -> Result<()> {
        let best = retention::ranking(&self.summaries()).first().map(|&index| &self.kept[index]);
        for (name, saved) in [(BEST, best), (LATEST, self.kept.last())] {
            let Some(target) = saved.map(Saved::path) else { continue };
            let weights = target.join(WEIGHTS);
            // Someone may have removed an old checkpoint by hand, which must not end the run.
            if self.linked.get(name).is_some_and(|linked| linked == target) || !weights.exists() {
                continue;
            }
            let stable = self.folder.join(name);
            let draft = names::prefixed(SCRATCH, &stable);
            let linked = self.disk.link(&weights, &draft);
            let renamed = linked.and_then(|()| self.disk.rename(&draft, &stable));
            // A rename between two names of one file succeeds and leaves both.
            renamed.and(self.disk.remove(&draft))?;
            self.linked.insert(name, target.into());
        }
        Ok(())
    }

    fn prune(&mut self, retention: Retention) -> Result<()> {
        self.kept.retain(|saved| saved.path().exists());
        let keeps = retention.keeps(&self.summaries());
        for index in (0..keeps.len()).rev().filter(|&index| !keeps[index]) {
            // Renamed first, or a crash would leave half a checkpoint under a checkpoint's name.
            let doomed = names::prefixed(SCRATCH, self.kept[index].path());
            self.disk.rename(self.kept[index].path(), &doomed)?;
            self.kept.remove(index);
            self.disk.remove(&doomed)?;
        }
        Ok(())
    }
}

fn is_finite(tensor: &HostTensor) -> bool {
    const CHUNK_BYTES: usize = 1 << 14;
    let mut numbers = Vec::new();
    !tensor.dtype().is_float()
        || tensor.bytes().chunks(CHUNK_BYTES).all(|chunk| {
            numbers.clear();
            tensor.dtype().decode(chunk, &mut numbers);
            numbers.iter().fold(true, |all, number| all & number.is_finite())
        })
}

#[cfg(test)]
mod tests;
