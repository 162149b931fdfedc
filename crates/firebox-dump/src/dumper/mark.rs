//! The empty, hidden file by which a resumed run knows its folder, wherever that is by then.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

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
    /// One that no other run has, even with the same seed.
    pub(super) fn new(rank: u64) -> Self {
        Self { rank, id: RandomState::new().hash_one(SystemTime::now()) }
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
