//! Which run a folder belongs to.
//!
//! The folder and each of its checkpoints name their run. A checkpoint that names another was copied
//! here, and a run that goes on from it is a fork.

use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::Result;
use firebox_core::internal::run::unique_id;

use super::disk::Disk;
use crate::Saved;
use crate::names::{LATEST, RUN_ID};

/// The second line of the file, in a folder whose run began in format 1.
const FROM_FORMAT_1: &str = "from format 1";

#[derive(Debug)]
pub(super) struct Identity {
    pub(super) id: String,
    /// Checkpoints of format 1 name no run.
    owns_format_1: bool,
    /// The path of the id file, until this identity has been written there.
    unwritten: Option<PathBuf>,
}

impl Identity {
    /// The identity of `folder`, whose newest checkpoint is `newest`. This changes nothing.
    pub(super) fn of(folder: &Path, newest: Option<&Saved>) -> Self {
        let file = folder.join(RUN_ID);
        let text = newest.and_then(|_| fs::read_to_string(&file).ok()).unwrap_or_default();
        let mut lines = text.lines();
        if let Some(id) = lines.next() {
            let owns_format_1 = lines.next() == Some(FROM_FORMAT_1);
            return Self { id: id.into(), owns_format_1, unwritten: None };
        }
        // With its stable names it is a whole run folder: of format 1, or without its hidden files.
        let run = newest.filter(|_| folder.join(LATEST).exists()).map(|saved| &saved.manifest.run);
        let id = run.cloned().flatten().unwrap_or_else(unique_id);
        Self { id, owns_format_1: run == Some(&None), unwritten: Some(file) }
    }

    pub(super) fn owns(&self, saved: &Saved) -> bool {
        saved.manifest.run.as_ref().map_or(self.owns_format_1, |run| *run == self.id)
    }

    pub(super) fn write(&mut self, disk: &Disk) -> Result<()> {
        if let Some(file) = &self.unwritten {
            let origin = if self.owns_format_1 { FROM_FORMAT_1 } else { "" };
            disk.replace(file, &format!("{}\n{origin}\n", self.id))?;
            self.unwritten = None;
        }
        Ok(())
    }
}
