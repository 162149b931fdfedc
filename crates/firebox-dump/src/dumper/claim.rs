//! Decides whether the dumps in a folder belong to this run, and so what becomes of them.
//!
//! A dumper claims its folder when it first needs it. There are three cases:
//!
//! - It has loaded a checkpoint, the folder has that checkpoint's [`Mark`], and the run owns it. The
//!   dumps up to the checkpoint stay, and later ones are deleted.
//! - The folder has that mark, but belongs to the run that this one was copied from. That is an
//!   error without `overwrite`.
//! - Otherwise any dumps are an earlier run's: deleted with `overwrite`, and an error without.

use firebox_core::internal::owner::Checkpoints;
use firebox_core::{Context, Result, ensure};

use super::config::DumpConfig;
use super::folder::{Earlier, Folder, REMEDY, Share};
use super::mark::Mark;

/// A dumper's hold on its folder.
#[derive(Debug)]
pub(super) struct Claim {
    pub share: Share,
    /// Where the run keeps its checkpoints, which tells it from a copy of it.
    checkpoints: Option<Checkpoints>,
    /// `None` until it has been loaded, or made for the folder.
    pub mark: Option<Mark>,
    /// The step and the index of the last dump that a loaded checkpoint counts on.
    loaded: Option<(u64, u64)>,
    folder: Option<Folder>,
}

impl Claim {
    pub(super) fn new(share: Share) -> Self {
        Self { share, checkpoints: None, mark: None, loaded: None, folder: None }
    }

    /// Takes an engine's rank and checkpoints. An engine without checkpoints, such as an evaluator,
    /// leaves those of an earlier engine in place.
    pub(super) fn attach(&mut self, share: Share, checkpoints: Option<Checkpoints>) {
        if share.rank != self.share.rank && self.folder.take().is_some() {
            (self.mark, self.loaded) = (None, None);
        }
        (self.share, self.checkpoints) = (share, checkpoints.or(self.checkpoints.take()));
    }

    pub(super) fn load(&mut self, mark: Option<Mark>, step: u64, last_index: u64) {
        (self.mark, self.loaded, self.folder) = (mark, Some((step, last_index)), None);
    }

    /// Whether the folder may still have dumps from after the loaded checkpoint.
    pub(super) fn has_to_rewind(&self, config: &DumpConfig) -> bool {
        self.folder.is_none() && self.mark.is_some_and(|mark| mark.is_in(&config.dir))
    }

    /// The folder, which is taken over if that has not been done.
    pub(super) fn folder(&mut self, config: &DumpConfig) -> Result<Folder> {
        match &self.folder {
            Some(folder) => Ok(folder.clone()),
            None => self.prepare(config),
        }
    }

    /// Like [`folder`](Self::folder), and writes into the mark where the run's checkpoints are.
    pub(super) fn prepare(&mut self, config: &DumpConfig) -> Result<Folder> {
        let mut prepare = || -> Result<Folder> {
            let folder = match self.folder.clone() {
                Some(folder) => folder,
                None => self.take_over(config)?,
            };
            if let Some(checkpoints) = &self.checkpoints {
                folder.set_address(self.share.rank, &checkpoints.address(&config.dir))?;
            }
            Ok(self.folder.insert(folder).clone())
        };
        prepare().context(|| format!("cannot use the folder {}", config.dir.display()))
    }

    fn take_over(&mut self, config: &DumpConfig) -> Result<Folder> {
        let (dir, rank) = (&*config.dir, self.share.rank);
        self.checkpoints.iter().try_for_each(Checkpoints::check)?;
        let found = self.mark.filter(|mark| mark.is_in(dir));
        let is_own = |mark: &Mark| {
            self.checkpoints.as_ref().is_none_or(|run| run.owns(dir, mark.address(dir).as_ref()))
        };
        if let (Some(mark), Some((step, index))) = (found.filter(is_own), self.loaded) {
            return Folder::claim(dir, self.share, Earlier::KeepUpTo(step, index), mark);
        }
        let is_originals = found.is_some() && self.loaded.is_some();
        ensure!(
            !is_originals || config.overwrite,
            "it holds the dumps of the run that this one was copied from; {REMEDY}"
        );
        // With the loaded mark, a second resume from that checkpoint knows this folder too.
        let kept = self.mark.filter(|mark| mark.rank == rank && !is_originals);
        let mark = kept.unwrap_or_else(|| Mark::new(rank));
        let earlier = if config.overwrite { Earlier::Delete } else { Earlier::Refuse };
        let folder = Folder::claim(dir, self.share, earlier, mark)?;
        self.mark = Some(mark);
        Ok(folder)
    }
}
