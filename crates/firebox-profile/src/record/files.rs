//! Replacing a profile's two files without leaving half of either.

use std::fs;
use std::io;
use std::path::{self, Path, PathBuf};

use firebox_core::{Context, Result, ensure};

pub(super) fn replace(files: [(&Path, &[u8]); 2]) -> Result<()> {
    let doing = |path: &Path| format!("cannot write {}", path.display());
    let [first, second] = files.map(|(path, _)| path::absolute(path).context(|| doing(path)));
    let (first, second) = (first?, second?);
    ensure!(first != second, "the events and the debug buffer cannot both be {}", first.display());

    let mut drafts = Vec::new();
    for (path, bytes) in files {
        drafts.extend(Draft::write(path, bytes).context(|| doing(path))?);
    }
    let publish = |draft: &Draft<'_>| fs::rename(&draft.path, draft.target);
    drafts.iter().try_for_each(|draft| publish(draft).context(|| doing(draft.target)))
}

/// A file beside its target, which is removed unless it has been renamed.
struct Draft<'a> {
    path: PathBuf,
    target: &'a Path,
}

impl<'a> Draft<'a> {
    fn write(target: &'a Path, bytes: &[u8]) -> io::Result<Option<Self>> {
        // A rename would replace a link, a pipe or a device instead of writing to it.
        if target.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return fs::write(target, bytes).map(|()| None);
        }
        if let Some(folder) = target.parent() {
            fs::create_dir_all(folder)?;
        }
        let draft = Self { path: target.with_added_extension("partial"), target };
        fs::write(&draft.path, bytes).map(|()| Some(draft))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
