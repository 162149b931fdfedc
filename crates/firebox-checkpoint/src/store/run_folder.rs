//! The blocking work in a run folder: find the checkpoint to resume from, commit new ones, and
//! delete old ones.
//!
//! Opening the folder and selecting a checkpoint change nothing but what a crash left as scratch. A
//! save writes a draft under a scratch name, and one rename commits it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use firebox_core::internal::run::RunIdentity;
use firebox_core::{Context, Error, Result};

use super::disk::Disk;
use super::identity::Identity;
use super::lock::Lock;
use super::stable_names::StableNames;
use crate::fault::is_damage;
use crate::format::checksum::Summing;
use crate::format::manifest::Manifest;
use crate::format::write;
use crate::names::{self, DAMAGED, SCRATCH};
use crate::retention::Retention;
use crate::snapshot::Snapshot;
use crate::{Saved, Summary};

pub(super) struct RunFolder {
    path: PathBuf,
    disk: Disk,
    lock: Lock,
    identity: Identity,
    /// The checkpoints whose manifests can be read, oldest first.
    kept: Vec<Saved>,
    next_number: u64,
    stable_names: StableNames,
    /// The damaged checkpoints that are newer than the selected one.
    passed_over: Vec<(PathBuf, Error)>,
    is_fork: bool,
    /// What could not be deleted. Each save tries again.
    undeleted: BTreeSet<PathBuf>,
    /// Why the latest snapshot was not saved, if it was not.
    pub(super) refusal: Option<String>,
    pub(super) warnings: Vec<String>,
}

/// A snapshot, with what the folder must know to save it.
pub(super) struct Save {
    pub(super) snapshot: Snapshot,
    pub(super) retention: Retention,
    pub(super) ranked_by: Option<String>,
}

/// Resuming.
impl RunFolder {
    pub(super) fn open(path: &Path, disk: Disk) -> Result<Self> {
        disk.create_folders(path)?;
        let mut warnings = Vec::new();
        let lock = Lock::take(path, &mut warnings)?;
        let mut kept = Vec::new();
        for checkpoint in names::checkpoints_in(path)? {
            match Saved::open(checkpoint) {
                Ok(saved) => kept.push(saved),
                Err(error) if is_damage(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let mut folder = Self {
            path: path.into(),
            disk,
            lock,
            identity: Identity::of(path, kept.last()),
            kept,
            next_number: 1,
            stable_names: StableNames::default(),
            passed_over: Vec::new(),
            is_fork: false,
            undeleted: BTreeSet::new(),
            refusal: None,
            warnings,
        };
        for name in names::all_in(path)? {
            if name.starts_with(SCRATCH) && folder.delete(&path.join(&name)) {
                continue;
            }
            let number =
                names::number_of(name.trim_start_matches(SCRATCH).trim_start_matches(DAMAGED));
            folder.next_number = folder.next_number.max(number.unwrap_or(0).saturating_add(1));
        }
        Ok(folder)
    }

    pub(super) fn summaries(&self) -> Vec<&Summary> {
        self.kept.iter().map(Saved::summary).collect()
    }

    pub(super) fn identity(&self) -> RunIdentity {
        RunIdentity {
            id: self.identity.id.clone(),
            folder: self.path.clone(),
            is_fork: self.is_fork,
        }
    }

    pub(super) fn select(&mut self) -> Result<Option<(Saved, Snapshot)>> {
        let mut passed_over = Vec::new();
        for path in names::checkpoints_in(&self.path)?.into_iter().rev() {
            match Saved::open(&path).and_then(|saved| Ok((saved.snapshot()?, saved))) {
                Ok((snapshot, saved)) => {
                    (self.passed_over, self.is_fork) = (passed_over, !self.identity.owns(&saved));
                    return Ok(Some((saved, snapshot)));
                }
                Err(error) if is_damage(&error) => passed_over.push((path, error)),
                Err(error) => return Err(error),
            }
        }
        // They all stay where they are, so that the next attempt does not start from zero either.
        let count = passed_over.len();
        let Some((_, newest)) = passed_over.into_iter().next() else { return Ok(None) };
        let folder = self.path.display();
        Err(newest.context(format!(
            "every checkpoint in {folder} is damaged (there are {count}); repair one, or move \
             them away to start again"
        )))
    }

    pub(super) fn accept_selection(&mut self) -> Result<()> {
        for (path, damage) in std::mem::take(&mut self.passed_over) {
            self.set_aside(path, &damage)?;
        }
        // With stable names and no id, the folder would pass for the original next time.
        if self.is_fork {
            self.identity.write(&self.disk)?;
        }
        // A crash can come between a commit and this.
        self.stable_names.refresh(&self.disk, &self.path, &self.kept)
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
}

/// Saving.
impl RunFolder {
    /// Says in the folder who is about to write there.
    pub(super) fn claim(&mut self) -> Result<()> {
        self.lock.check()?;
        self.lock.sign();
        self.identity.write(&self.disk)
    }

    pub(super) fn save(&mut self, save: Save) -> Result<()> {
        let (iteration, retention) = (save.snapshot.summary().iteration, save.retention);
        let committed = self.claim().and_then(|()| self.commit(save));
        committed.context(|| format!("cannot save the checkpoint of iteration {iteration}"))?;
        if let Some(refusal) = &self.refusal {
            self.warnings.push(refusal.clone());
            return Ok(());
        }
        let refreshed = self.stable_names.refresh(&self.disk, &self.path, &self.kept);
        refreshed.context(|| format!("the checkpoint of iteration {iteration} is saved, but"))?;
        self.prune(retention);
        Ok(())
    }

    fn commit(&mut self, save: Save) -> Result<()> {
        let name = names::checkpoint(self.next_number, save.snapshot.summary().iteration);
        let path = self.path.join(name);
        let draft = names::prefixed(SCRATCH, &path);
        self.next_number = self.next_number.saturating_add(1);
        let committed = self.write_draft(&draft, save).and_then(|manifest| {
            self.refusal = self.refusal_of(&manifest);
            if self.refusal.is_none() {
                self.lock.check()?;
                self.disk.rename(&draft, &path)?;
                self.kept.push(Saved::new(path, manifest));
                self.disk.sync_folder(&self.path)?;
            }
            Ok(())
        });
        // This frees a full disk at once. A folder that is no longer ours is left alone.
        if (committed.is_err() || self.refusal.is_some()) && self.lock.check().is_ok() {
            self.delete(&draft);
        }
        committed
    }

    fn write_draft(
        &self,
        draft: &Path,
        Save { snapshot, ranked_by, .. }: Save,
    ) -> Result<Manifest> {
        let mut manifest = Manifest::new(&snapshot, &self.identity.id, ranked_by);
        self.disk.create_folder(draft)?;
        manifest.non_finite = write::data_files(&snapshot, |name, fill| {
            self.disk.write(&draft.join(name), |file| {
                let mut summing = Summing::new(file);
                fill(&mut summing)?;
                manifest.files.insert(name.into(), summing.finish());
                Ok(())
            })
        })?;
        for (name, text) in manifest.to_files()? {
            self.disk.write(&draft.join(name), |file| Ok(file.write_all(text.as_bytes())?))?;
        }
        self.disk.sync_folder(draft).map(|()| manifest)
    }

    /// Some buffers, such as masks, hold infinities from the start. Only a new one shows harm.
    fn refusal_of(&self, manifest: &Manifest) -> Option<String> {
        let good = self.kept.last()?;
        let name = manifest.non_finite.difference(&good.manifest.non_finite).next()?;
        Some(format!(
            "iteration {} was not saved, because `{name}` holds a NaN or an infinity; the last \
             good checkpoint is {}",
            manifest.summary().iteration,
            good.path().display()
        ))
    }

    /// The new checkpoint is whole, so a failure here is only worth a warning.
    fn prune(&mut self, retention: Retention) {
        let scratch = self.undeleted.iter().filter(|path| names::is_scratch(path));
        for path in Vec::from_iter(scratch.cloned()) {
            self.delete(&path);
        }
        self.kept.retain(|saved| saved.path().exists());
        let keeps = retention.keeps(&self.summaries());
        for index in (0..keeps.len()).rev().filter(|&index| !keeps[index]) {
            // Renamed first, or a crash would leave half a checkpoint under a checkpoint's name.
            let path = self.kept[index].path().to_owned();
            let doomed = names::prefixed(SCRATCH, &path);
            if self.note_deletion(&path, self.disk.rename(&path, &doomed)) {
                self.kept.remove(index);
                self.delete(&doomed);
            }
        }
    }

    fn delete(&mut self, path: &Path) -> bool {
        self.note_deletion(path, self.disk.remove(path))
    }

    /// Warns once of each path that stays. Returns whether it is gone.
    fn note_deletion(&mut self, path: &Path, outcome: Result<()>) -> bool {
        match &outcome {
            Ok(()) => _ = self.undeleted.remove(path),
            Err(error) if self.undeleted.insert(path.into()) => {
                self.warnings.push(format!("{error}; a later save will try again"));
            }
            Err(_) => {}
        }
        outcome.is_ok()
    }
}

#[cfg(test)]
mod tests;
