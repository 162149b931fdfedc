//! A row that a pause between epochs has written, although its step may get more values.
//!
//! The row must be in the logs during the pause, but no logger can add to a row. So the loggers'
//! state from before the row is kept. If more values come for that step, the loggers are taken back
//! as by a resume, and the row is open again.
//!
//! Going back would also remove whatever else was logged after the row. So the loggers' state after
//! the row is kept too, and the row is given up as soon as they no longer match it.

use firebox_core::{Persist, Record, Result};
use firebox_loggers::Loggers;
use firebox_loggers::internal::can_remove_rows;

use super::row::Row;

pub(super) struct PausedRow {
    row: Row,
    before: Record,
    after: Record,
}

impl PausedRow {
    /// For a `row` that is about to be written. [`caught_up`](Self::caught_up) must follow that.
    ///
    /// `None` if a logger cannot remove the row, and so would get its values twice.
    pub(super) fn new(row: &Row, loggers: &Loggers) -> Option<Self> {
        if !row.is_open() || !can_remove_rows(loggers) {
            return None;
        }
        Some(Self { row: row.clone(), before: loggers.save().ok()?, after: Record::new() })
    }

    /// Accepts what `Log` itself has just done to the loggers, such as to open or finalize them.
    pub(super) fn caught_up(self, loggers: &Loggers) -> Option<Self> {
        Some(Self { after: flushed_state(loggers)?, ..self })
    }

    /// `None` if anything else has been logged since the row.
    pub(super) fn if_still_last(self, loggers: &Loggers) -> Option<Self> {
        (flushed_state(loggers)? == self.after).then_some(self)
    }

    pub(super) fn step(&self) -> u64 {
        self.row.step()
    }

    /// Removes the row from the logs, and returns it.
    pub(super) fn take_back(self, loggers: &mut Loggers) -> Result<Row> {
        loggers.load(&self.before).map(|()| self.row)
    }
}

/// A logger that fails is left alone here, and reported at the end of the run.
fn flushed_state(loggers: &Loggers) -> Option<Record> {
    loggers.flush().and_then(|()| loggers.save()).ok()
}
