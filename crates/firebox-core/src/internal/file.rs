//! Replacing a file so that a kill leaves either the old contents or the new.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::probe::is_replay;
use crate::{Context, Result};

/// A file that is written under a temporary name. It is removed unless it is published.
#[derive(Debug)]
#[must_use = "a draft is removed when it is dropped"]
pub struct Draft {
    path: PathBuf,
    file: File,
    is_published: bool,
}

impl Draft {
    /// Lets `fill` write a new file at `path`, which must be in the folder of the target. Whatever
    /// an earlier process left there is removed, and a link is not followed.
    pub fn write(path: PathBuf, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let _ = fs::remove_file(&path);
        let draft = Self { file: File::create_new(&path)?, path, is_published: false };
        let mut writer = BufWriter::with_capacity(1 << 16, &draft.file);
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        Ok(draft)
    }

    /// Puts the draft in the place of `target`. That outlasts a kill, but maybe not a power cut.
    pub fn publish(mut self, target: &Path) -> Result<()> {
        fs::rename(&self.path, target)?;
        self.is_published = true;
        Ok(())
    }

    /// Like [`publish`](Self::publish), and returns once the file would outlast a power cut.
    pub fn publish_durably(self, target: &Path) -> Result<()> {
        self.file.sync_all()?;
        self.publish(target)?;
        Ok(sync_folder(parent_of(target))?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_published {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Lets `fill` write the file at `path`, through the draft `<path>.part`. If a kill leaves that
/// behind, the next call removes it. A replay writes nothing.
pub fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if is_replay() {
        return Ok(());
    }
    Draft::write(path.with_added_extension("part"), fill)
        .and_then(|draft| draft.publish_durably(path))
        .context(|| format!("cannot write {}", path.display()))
}

/// Makes the names in a folder durable, where the system has a way to ask for that.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    File::open(path)?.sync_all().or_else(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

/// The folder that holds `path`, which for a bare name is the current one.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` still names the open `file`, which someone may have removed or replaced. Only Unix
/// can tell, and only Unix lets that happen.
pub fn is_at(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        match (file.metadata(), path.metadata()) {
            (Ok(open), Ok(named)) => identity(open) == identity(named),
            _ => false,
        }
    }
    #[cfg(not(unix))]
    {
        let _ = file;
        path.exists()
    }
}
