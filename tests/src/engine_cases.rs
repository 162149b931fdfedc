//! Replays recorded engine cases through the public API. `cases/engine/README.md` has the format.

mod format;
mod player;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::Verdict;

/// Replays each case of a file. A line that is not a case counts as a failed one.
pub fn replay_file(file: &Path) -> Result<Vec<Verdict>> {
    let text = fs::read_to_string(file).context("cannot read it")?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    Ok(lines.map(|(line, number)| replay_line(line, number)).collect())
}

fn replay_line(line: &str, number: usize) -> Verdict {
    let (name, played) = match serde_json::from_str::<format::Case>(line) {
        Ok(case) => (case.name.clone(), player::play(&case)),
        Err(error) => (format!("line {number}"), Err(error).context("not an engine case")),
    };
    Verdict { name, failure: played.err().map(|error| format!("{error:#}")) }
}
