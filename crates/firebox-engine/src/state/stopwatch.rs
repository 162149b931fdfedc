use std::time::{Duration, Instant};

use firebox_core::{Persist, Record, Result};

/// Adds up time across pauses and resumes. A load leaves it stopped.
#[derive(Clone, Debug, Default)]
pub struct Stopwatch {
    before: Duration,
    since: Option<Instant>,
}

impl Stopwatch {
    /// One that counts from now.
    pub fn started() -> Self {
        Self { before: Duration::ZERO, since: Some(Instant::now()) }
    }

    /// Goes on counting.
    pub fn start(&mut self) {
        self.since.get_or_insert_with(Instant::now);
    }

    /// Pauses it.
    pub fn stop(&mut self) {
        *self = Self { before: self.read(), since: None };
    }

    /// The time for which it has run.
    pub fn read(&self) -> Duration {
        self.before.saturating_add(self.since.map_or(Duration::ZERO, |since| since.elapsed()))
    }
}

impl Persist for Stopwatch {
    fn save(&self) -> Result<Record> {
        Record::new().with("elapsed", &self.read())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        *self = Self { before: record.get("elapsed")?, since: None };
        Ok(())
    }
}
