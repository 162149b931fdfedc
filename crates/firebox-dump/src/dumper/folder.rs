//! One rank's files in the folder that all ranks share.
//!
//! A rank claims the folder before its first dump: it clears what is not to stay, and leaves its
//! [`Mark`] in place of any other run's. It writes only while that mark is there, so a run whose
//! folder was removed or taken over ends with an error.
//!
//! A dump gets its name when it is whole, but is synced only when a checkpoint is to count on it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use firebox_core::internal::file::{Draft, parent_of, sync_folder};
use firebox_core::internal::owner::Address;
use firebox_core::{Context, HostTensor, Result, bail, ensure};

use super::mark::Mark;
use crate::label::Label;
use crate::safetensors;

const FINISHED: &str = ".safetensors";
const UNFINISHED: &str = ".partial";

/// After so many dumps they are synced anyway, so that a run without checkpoints keeps no long list.
const MAX_UNSYNCED: usize = 4096;

pub(super) const REMEDY: &str =
    "choose another folder, or replace them with `overwrite(true)` or FIREBOX_DUMP_OVERWRITE=1";

/// Rank `rank` of `ranks`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Share {
    pub rank: u64,
    pub ranks: u64,
}

/// What to do about this rank's dumps from an earlier run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Earlier {
    /// Fail if there are any, as two runs would be mixed up.
    Refuse,
    /// Delete them all.
    Delete,
    /// Keep those up to this step and index, where the run goes on, and delete the rest.
    KeepUpTo(u64, u64),
}

/// A folder that has been claimed.
#[derive(Clone, Debug)]
pub(super) struct Folder {
    /// Absolute, as the process may change its directory.
    dir: PathBuf,
    mark: Mark,
}

/// The dumps that have been written but not yet synced to the disk.
#[derive(Debug, Default)]
pub(super) struct Unsynced(Vec<PathBuf>);

impl Folder {
    pub(super) fn claim(dir: &Path, share: Share, earlier: Earlier, mark: Mark) -> Result<Self> {
        fs::create_dir_all(dir)?;
        let other_marks = clear(dir, share, earlier, mark)?;
        if !matches!(earlier, Earlier::KeepUpTo(..)) {
            // The run that had the folder must not take these dumps for its own when it resumes.
            other_marks.iter().try_for_each(fs::remove_file)?;
            mark.write(dir, None)?;
            // The folder above may be one that this user cannot read.
            let _ = sync_folder(parent_of(dir));
        }
        sync_folder(dir)?;
        Ok(Self { dir: path::absolute(dir)?, mark })
    }

    /// Writes where the run's checkpoints are into the mark, if this `rank` made the mark.
    pub(super) fn set_address(&self, rank: u64, address: &Address) -> Result<()> {
        if self.mark.rank == rank && self.mark.address(&self.dir).as_ref() != Some(address) {
            self.check()?;
            self.mark.write(&self.dir, Some(address))?;
        }
        Ok(())
    }

    /// Returns the dump's path. A kill leaves no partial file under that name.
    pub(super) fn write(&self, label: &Label, tensor: &HostTensor) -> Result<PathBuf> {
        let (stem, bytes) = (label.file_stem(), safetensors::encode(label, tensor)?);
        let path = self.dir.join(format!("{stem}{FINISHED}"));
        self.check()?;
        let unfinished = self.dir.join(format!(".{stem}{UNFINISHED}"));
        let draft = Draft::write(unfinished, |file| Ok(file.write_all(&bytes)?));
        let published = draft.and_then(|draft| draft.publish(&path));
        published.context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn check(&self) -> Result<()> {
        let dir = self.dir.display();
        ensure!(self.mark.is_in(&self.dir), "{dir} was removed, or another run has taken it over");
        Ok(())
    }
}

/// Deletes the dumps that are not to stay, and lists the marks of the runs that wrote there.
fn clear(dir: &Path, share: Share, earlier: Earlier, mark: Mark) -> Result<Vec<PathBuf>> {
    // Rank 0 also clears up for the ranks that only an earlier, larger run had.
    let answers_for = |owner| owner == share.rank || share.rank == 0 && owner >= share.ranks;
    let mut other_marks = Vec::new();
    for child in fs::read_dir(dir)? {
        let path = child?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if Mark::from_file_name(&name).is_some_and(|other| other != mark && answers_for(other.rank))
        {
            other_marks.push(path);
            continue;
        }
        let unfinished = name.strip_prefix('.').and_then(|name| name.strip_suffix(UNFINISHED));
        let Some(stem) = unfinished.or(name.strip_suffix(FINISHED)) else { continue };
        let Label { step: Some(step), rank: Some(owner), dump_index: Some(index), .. } =
            Label::from_stem(stem)
        else {
            continue;
        };
        if !answers_for(owner) {
            continue;
        }
        match earlier {
            _ if unfinished.is_some() => fs::remove_file(&path)?,
            Earlier::KeepUpTo(at, last) if (step, index) <= (at, last) => {}
            Earlier::KeepUpTo(..) | Earlier::Delete => fs::remove_file(&path)?,
            Earlier::Refuse => bail!("it holds the dumps of an earlier run; {REMEDY}"),
        }
    }
    Ok(other_marks)
}

impl Unsynced {
    pub(super) fn add(&mut self, dump: PathBuf) -> Result<()> {
        self.0.push(dump);
        if self.0.len() < MAX_UNSYNCED { Ok(()) } else { self.sync() }
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        let Some(dump) = self.0.first() else { return Ok(()) };
        let sync = |path: &Path, synced: std::io::Result<()>| match synced {
            // The user may have moved it away.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            synced => synced.context(|| format!("cannot sync {}", path.display())),
        };
        for dump in &self.0 {
            // Only Unix can sync a file that is open for reading.
            let opened = File::options().read(true).write(!cfg!(unix)).open(dump);
            sync(dump, opened.and_then(|file| file.sync_all()))?;
        }
        sync(parent_of(dump), sync_folder(parent_of(dump)))?;
        self.0.clear();
        Ok(())
    }
}
