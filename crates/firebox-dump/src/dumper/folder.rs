//! One rank's files in the folder that all ranks share.

use std::fs;
use std::path::Path;

use firebox_core::{Context, HostTensor, Result, bail};

use super::mark::Mark;
use crate::label::Label;
use crate::safetensors;

const FINISHED: &str = ".safetensors";
const UNFINISHED: &str = ".partial";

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

/// Makes `dir` ready for `rank` of `ranks`.
pub(super) fn claim(dir: &Path, rank: u64, ranks: u64, earlier: Earlier, mark: Mark) -> Result<()> {
    // Rank 0 also answers for the ranks that only an earlier, larger run had.
    let answers_for = |owner| owner == rank || rank == 0 && owner >= ranks;
    fs::create_dir_all(dir)?;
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
            Earlier::Refuse => bail!(
                "it holds the dumps of an earlier run; choose another folder, or replace them with \
                 `overwrite(true)` or FIREBOX_DUMP_OVERWRITE=1"
            ),
        }
    }
    if !matches!(earlier, Earlier::KeepUpTo(..)) {
        // The run that had the folder must not take these dumps for its own when it resumes.
        other_marks.iter().try_for_each(fs::remove_file)?;
        fs::write(dir.join(mark.to_string()), "")?;
    }
    Ok(())
}

/// Writes under a hidden name and then renames, so that a kill leaves no half of a dump.
pub(super) fn write(dir: &Path, label: &Label, tensor: &HostTensor) -> Result<()> {
    let stem = label.file_stem();
    let finished = dir.join(format!("{stem}{FINISHED}"));
    let unfinished = dir.join(format!(".{stem}{UNFINISHED}"));
    let bytes = safetensors::encode(label, tensor)?;
    let written = fs::write(&unfinished, bytes).and_then(|()| fs::rename(&unfinished, &finished));
    if written.is_err() {
        // The first error is the one to report, and the next run clears what is left.
        let _ = fs::remove_file(&unfinished);
    }
    written.context(|| format!("cannot write {}", finished.display()))
}
