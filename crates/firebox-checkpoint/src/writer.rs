//! The thread that saves.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;

use firebox_core::{Context, Error, Result};

use crate::retention::Retention;
use crate::shelf::Shelf;
use crate::snapshot::Snapshot;

/// The shelf travels to the thread and back, so at most one save is under way.
///
/// One thread does all saves. glibc gives a new thread any idle arena, so with a thread for each
/// save, every arena would come to keep room for a copy of the model.
pub(crate) struct Writer {
    /// The shelf while it is here, with the outcome of its save until that is reported.
    home: Option<(Shelf, Result<()>)>,
    to_thread: Sender<(Shelf, Snapshot, Retention)>,
    from_thread: Receiver<(Shelf, Result<()>)>,
}

impl Writer {
    /// The thread ends when this is dropped.
    pub(crate) fn start(shelf: Shelf) -> Result<Self> {
        let (to_thread, saves) = channel::<(Shelf, _, _)>();
        let (outcomes, from_thread) = channel();
        let work = move || {
            for (mut shelf, snapshot, retention) in saves {
                let outcome = shelf.save(snapshot, retention);
                let _ = outcomes.send((shelf, outcome));
            }
        };
        let thread = thread::Builder::new().name("firebox-checkpoint".into());
        thread.spawn(work).context(|| "cannot start the checkpoint writer")?;
        Ok(Self { home: Some((shelf, Ok(()))), to_thread, from_thread })
    }

    /// Starts a save. The one before must have been [waited for](Self::wait).
    pub(crate) fn save(&mut self, snapshot: Snapshot, retention: Retention) -> Result<()> {
        let (shelf, _) = self.home.take().ok_or_else(lost)?;
        self.to_thread.send((shelf, snapshot, retention)).map_err(|_| lost())
    }

    /// Waits for the shelf, and gives the outcome of its last save once.
    pub(crate) fn wait(&mut self) -> Result<(&mut Shelf, Result<()>)> {
        self.home = self.home.take().or_else(|| self.from_thread.recv().ok());
        let (shelf, outcome) = self.home.as_mut().ok_or_else(lost)?;
        Ok((shelf, std::mem::replace(outcome, Ok(()))))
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
