//! Replays recorded engine cases through the public API.

use std::path::Path;

use crate::Verdict;

/// Replays each case of a file.
pub fn replay_file(_file: &Path) -> anyhow::Result<Vec<Verdict>> {
    anyhow::bail!("not built yet")
}
