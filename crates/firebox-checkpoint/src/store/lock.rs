use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firebox_core::internal::file::is_at;
use firebox_core::{Context, Error, Result, ensure};

use crate::{Fault, names};

/// The right to change a run folder. The system takes it back when the process ends, however it ends.
#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    path: PathBuf,
    is_signed: bool,
}

impl Lock {
    /// Takes the lock. Where the file system has no locks, as on some clusters, adds a warning.
    pub(crate) fn take(folder: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let path = folder.join(names::LOCK);
        // The file is never removed: two runs could then lock two files of one name.
        let opened = File::options().create(true).append(true).read(true).open(&path);
        let file = opened.context(|| format!("cannot open {}", path.display()))?;
        // `firebox runs` holds it for a moment, to see whether a run that has signed it is live.
        let mut locked = file.try_lock();
        if matches!(locked, Err(TryLockError::WouldBlock)) {
            std::thread::sleep(Duration::from_millis(50));
            locked = file.try_lock();
        }
        match locked {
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
        Ok(Self { file, path, is_signed: false })
    }

    /// Names this process in the file. A run that trains nothing does not, and so changes nothing.
    pub(crate) fn sign(&mut self) {
        if !std::mem::replace(&mut self.is_signed, true) {
            // The id only improves a message, so a full disk is no error here.
            let _ =
                self.file.set_len(0).and_then(|()| writeln!(self.file, "{}", std::process::id()));
        }
    }

    /// Fails if the folder was removed or moved. Another run may then have the lock under this name.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            is_at(&self.file, &self.path),
            "{} was removed or replaced during the run, so the folder may be another run's now",
            self.path.display()
        );
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_signed {
            let _ = self.file.set_len(0);
        }
        // Closing is not enough while a child that another thread has just forked shares the file.
        let _ = self.file.unlock();
    }
}
