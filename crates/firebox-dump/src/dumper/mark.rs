//! The hidden file by which a resumed run knows its folder, wherever that is by then.
//!
//! Its name has a rank and a random id, which checkpoints keep too. It holds the [`Address`] of the
//! run's checkpoints as JSON, and is empty if the run has none.

use std::path::Path;
use std::{fmt, fs};

use firebox_core::internal::file::Draft;
use firebox_core::internal::owner::Address;
use firebox_core::internal::run::unique_id;
use firebox_core::{Error, Result};
use serde::{Deserialize, Serialize};

const PREFIX: &str = ".firebox-dumps-";

/// `Display` gives the file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// The rank that made it.
    pub rank: u64,
    id: u64,
}

impl Mark {
    /// A mark that no other run has, even with the same seed.
    pub(super) fn new(rank: u64) -> Self {
        let id = u128::from_str_radix(&unique_id(), 16).unwrap_or_default();
        Self { rank, id: id as u64 }
    }

    pub(super) fn is_in(self, dir: &Path) -> bool {
        dir.join(self.to_string()).exists()
    }

    pub(super) fn address(self, dir: &Path) -> Option<Address> {
        serde_json::from_slice(&fs::read(dir.join(self.to_string())).ok()?).ok()
    }

    pub(super) fn write(self, dir: &Path, address: Option<&Address>) -> Result<()> {
        let draft = Draft::write(dir.join(format!("{PREFIX}{}.tmp", self.rank)), |file| {
            address
                .map_or(Ok(()), |address| serde_json::to_writer(file, address))
                .map_err(Error::new)
        });
        draft?.publish_durably(&dir.join(self.to_string()))
    }

    pub(super) fn from_file_name(name: &str) -> Option<Self> {
        let (rank, id) = name.strip_prefix(PREFIX)?.split_once('-')?;
        Some(Self { rank: rank.parse().ok()?, id: u64::from_str_radix(id, 16).ok()? })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}-{:016x}", self.rank, self.id)
    }
}
