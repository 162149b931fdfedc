//! The folder of [unpacked copies](super::unpacked), and the limit on its size.

use std::env;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use firebox_core::warning;

use super::shard::shown;

const DEFAULT_LIMIT: u64 = 16 << 30;
const EXTENSION: &str = "firebox-unpacked";

#[derive(Debug)]
pub(crate) struct Cache {
    folder: PathBuf,
    /// In bytes. 0 turns the cache off.
    limit: u64,
    has_warned: AtomicBool,
}

impl Default for Cache {
    fn default() -> Self {
        let variable = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let of_all_programs = || {
            let in_home = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
            variable("XDG_CACHE_HOME").unwrap_or_else(in_home).join("firebox/streams")
        };
        Self::new(variable("FIREBOX_STREAM_CACHE").unwrap_or_else(of_all_programs), DEFAULT_LIMIT)
    }
}

impl Cache {
    pub(crate) fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, has_warned: AtomicBool::new(false) }
    }

    /// Where the copy `name` belongs, unless the cache is off.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        (self.limit > 0).then(|| self.folder.join(format!("{name}.{EXTENSION}")))
    }

    /// Opens a copy for writing, or makes it, and marks it as just used.
    pub(crate) fn open(&self, path: &Path) -> io::Result<File> {
        let mut folders = DirBuilder::new();
        // The data may be private.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&self.folder)?;
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        // Only a file's owner may do this, and it only orders the removals.
        let _ = file.set_modified(SystemTime::now());
        Ok(file)
    }

    /// Removes the copies that nobody has used for the longest, until the rest is within the limit.
    pub(crate) fn make_room(&self) -> io::Result<()> {
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let copies = paths.filter(|path| path.extension().is_some_and(|found| found == EXTENSION));
        let mut copies = Vec::from_iter(copies.filter_map(|path| {
            let metadata = path.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        }));
        copies.sort();
        let mut size: u64 = copies.iter().map(|(_, size, _)| size).sum();
        for (_, freed, path) in copies {
            if size < self.limit {
                break;
            }
            if File::open(&path).is_ok_and(|file| claim(&file)) && fs::remove_file(path).is_ok() {
                size -= freed;
            }
        }
        match size < self.limit {
            true => Ok(()),
            false => Err(io::Error::other(format!("it holds its limit of {} bytes", self.limit))),
        }
    }

    /// Tells the user, once, what `error` costs.
    pub(crate) fn warn(&self, error: &io::Error) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            warning!(
                "cannot write to the cache {}: {error}. The run goes on, but a resume late in a \
                 large shard will be slow; see `Corpus::cache` and FIREBOX_STREAM_CACHE",
                shown(&self.folder)
            );
        }
    }
}

/// Takes the lock of a copy, unless another has it. Where the file system has no locks, all may
/// write, which is harmless as they write the same bytes.
pub(crate) fn claim(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}
