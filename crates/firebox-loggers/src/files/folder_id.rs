//! The hidden file that tells a folder of logs from another of the same name.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use firebox_core::internal::file::{parent_of, sync_folder};
use firebox_core::{Context, Result};

use super::disk;

const FILE: &str = ".firebox-run";

/// `None` if there is no such folder, or no logger has been in it.
pub(super) fn read(dir: &Path) -> Result<Option<String>> {
    let path = dir.join(FILE);
    match fs::read(&path) {
        Ok(id) => Ok(Some(String::from_utf8_lossy(&id).into())),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error).context(|| format!("cannot read {}", path.display())),
    }
}

/// Makes the folder and gives it `id`, unless it has one. Returns the one that it has.
pub(super) fn create(dir: &Path, id: &str) -> Result<String> {
    disk::create_folders(dir)?;
    disk::locked(dir, || {
        if let Some(id) = read(dir)? {
            return Ok(id);
        }
        disk::set(&dir.join(FILE), id)?;
        // The folder above may be one that this user cannot read.
        let _ = sync_folder(parent_of(dir));
        Ok(id.into())
    })
}
