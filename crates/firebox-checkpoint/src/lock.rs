use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;

use firebox_core::{Context, Error, Result};

use crate::{Fault, names};

/// The right to change a run folder. The system takes it back when the process ends, however it ends.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// Takes the lock. Where the file system has no locks, as on some clusters, adds a warning.
    pub(crate) fn take(folder: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let path = folder.join(names::LOCK);
        // The file is never removed: two runs could then lock two files of one name.
        let opened = File::options().create(true).append(true).read(true).open(&path);
        let mut file = opened.context(|| format!("cannot open {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let process = fs::read_to_string(&path).ok().and_then(|id| id.trim().parse().ok());
                return Err(Error::new(Fault::InUse { path: folder.into(), process }));
            }
            Err(TryLockError::Error(error)) => warnings.push(format!(
                "cannot lock {}, so nothing keeps a second run out of this folder: {error}",
                path.display()
            )),
        }
        // The id only improves a message, and a full disk must not prevent reading a run.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
        Ok(Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread has just forked shares the file.
        let _ = self.0.unlock();
    }
}
