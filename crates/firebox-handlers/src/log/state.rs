//! What a checkpoint keeps of a `Log`.

use firebox_core::{Persist, Plain, Record, Result};
use firebox_loggers::{Loggers, internal};

use super::row::Row;

const LOGGERS: &str = "loggers";

pub(super) struct LogState {
    pub(super) loggers: Loggers,
    /// The open row goes along, since its step may get more values.
    pub(super) row: Plain<Row>,
    /// The revision of the engine's metrics when they were last taken.
    pub(super) seen: u64,
    /// The loggers' saved state, which can be loaded only once they know their rank and their run.
    pub(super) loaded_loggers: Option<Record>,
}

impl LogState {
    pub(super) fn new(loggers: Loggers) -> Self {
        Self { loggers, row: Plain::default(), seen: 0, loaded_loggers: None }
    }
}

impl Persist for LogState {
    fn save(&self) -> Result<Record> {
        let record = Record::new().with_part(LOGGERS, &self.loggers)?;
        record.with_part("row", &self.row)?.with_part("seen", &self.seen)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let loggers = record.child(LOGGERS)?;
        internal::check_format(loggers)?;
        record.load_part("row", &mut self.row)?;
        record.load_part("seen", &mut self.seen)?;
        self.loaded_loggers = Some(loggers.clone());
        Ok(())
    }
}
