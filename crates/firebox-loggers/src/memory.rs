use firebox_core::{Record, Result};
use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::{Histogram, Hyperparams, Image, Logger, Scalars, Stamp, Status};

/// Keeps every record in memory, for tests and for reading a run back. A checkpoint holds them all.
///
/// ```
/// use firebox_loggers::{Loggers, MemoryLogger};
///
/// let loggers = Loggers::from(MemoryLogger::new());
/// loggers.log_metrics(7, [("loss", 0.5)])?;
/// let memory = loggers[0].with(|memory: &mut MemoryLogger| memory.clone())?;
/// assert_eq!(memory.series("loss"), [(7, 0.5)]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemoryLogger {
    hyperparams: Hyperparams,
    entries: Vec<Entry>,
    #[serde(skip)]
    statuses: Vec<Status>,
}

impl MemoryLogger {
    /// A logger with no records.
    pub fn new() -> Self {
        Self::default()
    }

    /// All hyper-parameters, merged.
    pub fn hyperparams(&self) -> &Hyperparams {
        &self.hyperparams
    }

    /// Each row with its step, oldest first.
    pub fn rows(&self) -> Vec<(u64, Scalars)> {
        self.pick(|entry| match entry {
            Entry::Metrics(at, metrics) => Some((at.step, metrics.clone())),
            _ => None,
        })
    }

    /// The steps and values of one metric.
    pub fn series(&self, key: &str) -> Vec<(u64, f64)> {
        self.pick(|entry| match entry {
            Entry::Metrics(at, metrics) => Some((at.step, *metrics.get(key)?)),
            _ => None,
        })
    }

    /// The histograms of one key, with their steps.
    pub fn histograms(&self, key: &str) -> Vec<(u64, Histogram)> {
        self.pick(|entry| match entry {
            Entry::Histogram(at, name, value) if name == key => Some((at.step, value.clone())),
            _ => None,
        })
    }

    /// The texts of one key, with their steps.
    pub fn texts(&self, key: &str) -> Vec<(u64, String)> {
        self.pick(|entry| match entry {
            Entry::Text(at, name, value) if name == key => Some((at.step, value.clone())),
            _ => None,
        })
    }

    /// The images of one key, with their steps.
    pub fn images(&self, key: &str) -> Vec<(u64, Image)> {
        self.pick(|entry| match entry {
            Entry::Image(at, name, value) if name == key => Some((at.step, value.clone())),
            _ => None,
        })
    }

    /// The status of each time that this value was finalized. They are not saved.
    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }

    fn pick<T>(&self, pick: impl Fn(&Entry) -> Option<T>) -> Vec<T> {
        self.entries.iter().filter_map(pick).collect()
    }

    fn keep(&mut self, entry: Entry) -> Result<()> {
        self.entries.push(entry);
        Ok(())
    }
}

impl Logger for MemoryLogger {
    fn kind(&self) -> &'static str {
        "memory"
    }

    fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()> {
        self.keep(Entry::Metrics(at, metrics.clone()))
    }

    fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        self.hyperparams.merge(hyperparams);
        Ok(())
    }

    fn log_histogram(&mut self, at: Stamp, key: &str, histogram: &Histogram) -> Result<()> {
        self.keep(Entry::Histogram(at, key.into(), histogram.clone()))
    }

    fn log_text(&mut self, at: Stamp, key: &str, text: &str) -> Result<()> {
        self.keep(Entry::Text(at, key.into(), text.into()))
    }

    fn log_image(&mut self, at: Stamp, key: &str, image: &Image) -> Result<()> {
        self.keep(Entry::Image(at, key.into(), image.clone()))
    }

    fn finalize(&mut self, status: Status) -> Result<()> {
        self.statuses.push(status);
        Ok(())
    }

    fn save(&self) -> Result<Option<Record>> {
        Record::new().with("records", self).map(Some)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        Self { hyperparams: self.hyperparams, entries: self.entries, .. } =
            record.get("records")?;
        Ok(())
    }
}
