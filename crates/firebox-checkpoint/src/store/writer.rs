//! The thread that saves.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;

use firebox_core::{Context, Error, Result};

use super::run_folder::{RunFolder, Save};

/// The thread borrows the run folder for each save, so at most one save is under way.
///
/// One thread does all saves. glibc gives a new thread any idle arena, so with a thread for each
/// save, every arena would come to keep room for a copy of the model.
pub(crate) struct Writer {
    /// The folder while it is here, with the outcome of its save until that is reported.
    home: Option<(RunFolder, Result<()>)>,
    to_thread: Sender<(RunFolder, Save)>,
    from_thread: Receiver<(RunFolder, Result<()>)>,
}

impl Writer {
    /// The thread ends when this is dropped.
    pub(crate) fn start(folder: RunFolder) -> Result<Self> {
        let (to_thread, saves) = channel::<(RunFolder, _)>();
        let (outcomes, from_thread) = channel();
        let work = move || {
            for (mut folder, save) in saves {
                let outcome = folder.save(save);
                let _ = outcomes.send((folder, outcome));
            }
        };
        let thread = thread::Builder::new().name("firebox-checkpoint".into());
        thread.spawn(work).context(|| "cannot start the checkpoint writer")?;
        Ok(Self { home: Some((folder, Ok(()))), to_thread, from_thread })
    }

    /// Starts a save. The one before must have been [waited for](Self::wait).
    pub(crate) fn save(&mut self, save: Save) -> Result<()> {
        let (folder, _) = self.home.take().ok_or_else(lost)?;
        self.to_thread.send((folder, save)).map_err(|_| lost())
    }

    /// Waits for the folder, and gives the outcome of its last save once.
    pub(crate) fn wait(&mut self) -> Result<(&mut RunFolder, Result<()>)> {
        self.home = self.home.take().or_else(|| self.from_thread.recv().ok());
        let (folder, outcome) = self.home.as_mut().ok_or_else(lost)?;
        Ok((folder, std::mem::replace(outcome, Ok(()))))
    }

    /// Whether a save has ended since this or [`wait`](Self::wait) was last called.
    pub(crate) fn has_returned(&mut self) -> Result<bool> {
        match self.from_thread.try_recv() {
            Ok(returned) => self.home = Some(returned),
            Err(TryRecvError::Empty) => return Ok(false),
            Err(TryRecvError::Disconnected) => return Err(lost()),
        }
        Ok(true)
    }
}

/// The folder stays locked until its last save has ended.
impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

fn lost() -> Error {
    Error::new("the checkpoint writer has stopped; open the run folder again")
}
