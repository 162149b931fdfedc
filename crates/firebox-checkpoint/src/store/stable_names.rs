//! `best.safetensors` and its like: names in the run folder for the files of one checkpoint.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use firebox_core::Result;
use firebox_core::internal::file::is_at;

use super::disk::Disk;
use crate::format::checksum::Checksum;
use crate::names::{
    self, AVERAGED, BEST, BEST_AVERAGED, LATEST, LATEST_AVERAGED, SCRATCH, WEIGHTS,
};
use crate::{Saved, retention};

/// The file that each name is known to stand for.
#[derive(Default)]
pub(super) struct StableNames(BTreeMap<&'static str, PathBuf>);

impl StableNames {
    /// Points each name at its checkpoint among `kept`. One that is right already is left alone.
    pub(super) fn refresh(&mut self, disk: &Disk, folder: &Path, kept: &[Saved]) -> Result<()> {
        let ranking = retention::ranking(&Vec::from_iter(kept.iter().map(Saved::summary)));
        let (best, latest) = (ranking.first().map(|&index| &kept[index]), kept.last());
        for (name, saved, file) in [
            (BEST, best, WEIGHTS),
            (BEST_AVERAGED, best, AVERAGED),
            (LATEST, latest, WEIGHTS),
            (LATEST_AVERAGED, latest, AVERAGED),
        ] {
            let Some(saved) = saved else { continue };
            let (stable, target) = (folder.join(name), saved.path().join(file));
            if self.0.get(name) == Some(&target) {
                continue;
            }
            match saved.manifest.files.get(file) {
                // Someone may have removed an old checkpoint by hand, which must not end the run.
                Some(_) if !target.exists() => continue,
                Some(checksum)
                    if is_same(&stable, &target, checksum, self.0.contains_key(name)) => {}
                Some(_) => link(disk, &target, &stable)?,
                // The run has given up its average, so the name would stand for other weights.
                None if kept.iter().any(|saved| saved.manifest.files.contains_key(file)) => {
                    disk.remove(&stable)?;
                }
                None => {}
            }
            self.0.insert(name, target);
        }
        Ok(())
    }
}

/// Whether `stable` is `target`, or a copy of it, as in a folder that was copied. That may take
/// reading it, which is skipped if the name is known to stand for another file (`was_another`).
fn is_same(stable: &Path, target: &Path, checksum: &Checksum, was_another: bool) -> bool {
    let is_copy = |file: &File| {
        file.metadata().is_ok_and(|found| found.len() == checksum.bytes)
            && Checksum::of(file).is_ok_and(|found| found == *checksum)
    };
    !was_another
        && File::open(stable).is_ok_and(|file| cfg!(unix) && is_at(&file, target) || is_copy(&file))
}

fn link(disk: &Disk, target: &Path, stable: &Path) -> Result<()> {
    let draft = names::prefixed(SCRATCH, stable);
    let renamed = disk.link(target, &draft).and_then(|()| disk.rename(&draft, stable));
    // A rename between two names of one file succeeds and leaves both.
    renamed.and(disk.remove(&draft))
}
