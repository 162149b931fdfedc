//! Replacing a profile's two files without leaving half of either.

use std::fs;
use std::path::{self, Path};

use firebox_core::internal::file::{Draft, parent_of};
use firebox_core::internal::probe::is_replay;
use firebox_core::{Context, Result, ensure};

pub(super) fn replace(files: [(&Path, &[u8]); 2]) -> Result<()> {
    if is_replay() {
        return Ok(());
    }
    let doing = |path: &Path| format!("cannot write {}", path.display());
    let [first, second] = files.map(|(path, _)| path::absolute(path).context(|| doing(path)));
    let (first, second) = (first?, second?);
    ensure!(first != second, "the events and the debug buffer cannot both be {}", first.display());

    let mut drafts = Vec::new();
    for (path, bytes) in files {
        drafts.extend(draft(path, bytes).context(|| doing(path))?.map(|draft| (draft, path)));
    }
    drafts.into_iter().try_for_each(|(draft, path)| draft.publish(path).context(|| doing(path)))
}

/// Writes `bytes` beside `target`. Returns `None` if it had to write to `target` itself.
fn draft(target: &Path, bytes: &[u8]) -> Result<Option<Draft>> {
    // A rename would replace a link, a pipe or a device instead of writing to it.
    if target.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        fs::write(target, bytes)?;
        return Ok(None);
    }
    fs::create_dir_all(parent_of(target))?;
    let path = target.with_added_extension("partial");
    Draft::write(path, |file| Ok(file.write_all(bytes)?)).map(Some)
}
