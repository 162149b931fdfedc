//! Every change to the file system goes through here, so that a test can make each one fail.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use firebox_core::internal::file::{self, Draft, parent_of};
use firebox_core::{Context, Result};

use crate::names::{self, SCRATCH};

#[cfg(test)]
pub(crate) type Hook = std::sync::Arc<dyn Fn(&str, &Path) -> io::Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Disk {
    /// Hears of each operation before it happens, and can refuse it.
    #[cfg(test)]
    pub(crate) hook: Option<Hook>,
}

impl Disk {
    /// Creates a folder and its missing parents, so that they outlast a power cut.
    pub(crate) fn create_folders(&self, path: &Path) -> Result<()> {
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
        self.attempt("create", path, || fs::create_dir_all(path))?;
        missing.into_iter().try_for_each(|folder| self.sync_folder(parent_of(folder)))
    }

    pub(crate) fn create_folder(&self, path: &Path) -> Result<()> {
        self.attempt("create", path, || fs::create_dir(path))
    }

    /// Creates a file that must not exist, lets `fill` write it, and syncs it.
    pub(crate) fn write(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let file = self.attempt("create", path, || File::create_new(path))?;
        let mut writer =
            BufWriter::with_capacity(1 << 16, Output { disk: self, path, file: &file });
        let written = fill(&mut writer).and_then(|()| Ok(writer.flush()?));
        written.context(|| format!("cannot write {}", path.display()))?;
        self.attempt("sync", path, || file.sync_all())
    }

    /// Gives a file a second name, or copies it where the file system has no hard links.
    pub(crate) fn link(&self, original: &Path, link: &Path) -> Result<()> {
        self.attempt("link", link, || fs::hard_link(original, link)).or_else(|_| {
            self.write(link, |copy| Ok(io::copy(&mut File::open(original)?, copy).map(drop)?))
        })
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.attempt("rename", from, || fs::rename(from, to))
    }

    /// Removes a file or a whole folder, if it is there.
    pub(crate) fn remove(&self, path: &Path) -> Result<()> {
        self.attempt("remove", path, || match fs::symlink_metadata(path) {
            Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
            Ok(_) => fs::remove_file(path),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        })
    }

    /// Makes the names in a folder durable, where the system has a way to ask for that.
    pub(crate) fn sync_folder(&self, path: &Path) -> Result<()> {
        self.attempt("sync", path, || file::sync_folder(path))
    }

    /// Gives a small file new contents, durably.
    pub(crate) fn replace(&self, path: &Path, text: &str) -> Result<()> {
        let draft = names::prefixed(SCRATCH, path);
        let replaced = self.admit("replace", path).map_err(Into::into).and_then(|()| {
            Draft::write(draft, |out| Ok(out.write_all(text.as_bytes())?))?.publish_durably(path)
        });
        replaced.context(|| format!("cannot write {}", path.display()))
    }

    fn attempt<T>(
        &self,
        verb: &str,
        path: &Path,
        act: impl FnOnce() -> io::Result<T>,
    ) -> Result<T> {
        let outcome = self.admit(verb, path).and_then(|()| act());
        outcome.context(|| format!("cannot {verb} {}", path.display()))
    }

    #[cfg(test)]
    fn admit(&self, verb: &str, path: &Path) -> io::Result<()> {
        self.hook.as_ref().map_or(Ok(()), |hook| hook(verb, path))
    }

    #[cfg(not(test))]
    fn admit(&self, _verb: &str, _path: &Path) -> io::Result<()> {
        Ok(())
    }
}

struct Output<'a> {
    disk: &'a Disk,
    path: &'a Path,
    file: &'a File,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.admit("write", self.path)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
