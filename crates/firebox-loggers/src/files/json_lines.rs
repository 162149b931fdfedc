use std::path::Path;

use firebox_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{FileLog, Format, disk, file_logger};
use crate::entry::Entry;
use crate::{Hyperparams, Scalars, number};

/// Writes `metrics.jsonl`, with one JSON object for each row, and `hparams.json`.
///
/// Numbers that JSON lacks are the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
///
/// ```
/// use firebox_loggers::{JsonLinesLogger, Loggers, RunFolder, Status};
///
/// # let run = tempfile::tempdir()?;
/// let loggers = Loggers::from(JsonLinesLogger::new(RunFolder::exact(&run)));
/// loggers.log_metrics(1, [("loss", f64::NAN), ("lr", 0.5)])?;
/// loggers.finalize(Status::Success)?;
///
/// let lines = std::fs::read_to_string(run.path().join("metrics.jsonl"))?;
/// assert_eq!(lines.trim_end(), r#"{"step":1,"loss":"NaN","lr":0.5}"#);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct JsonLinesLogger(FileLog<Lines>);

file_logger!(JsonLinesLogger, Lines);

const FILE: &str = "metrics.jsonl";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Lines {
    length: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    step: u64,
    #[serde(flatten, serialize_with = "number::map::serialize")]
    metrics: &'a Scalars,
}

impl Format for Lines {
    const KIND: &str = "jsonl";

    fn cut(dir: &Path, target: Option<&Self>) -> Result<Self> {
        let (path, most) = (dir.join(FILE), target.map_or(u64::MAX, Self::extent));
        let (_, length) = disk::whole_lines(&path, 0, |_, end| end <= most)?;
        disk::truncate(&path, length)?;
        Ok(Self { length })
    }

    fn extent(&self) -> u64 {
        self.length
    }

    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            if let Entry::Metrics(at, metrics) = entry {
                let line = Line { step: at.step, metrics };
                serde_json::to_writer(&mut lines, &line).map_err(Error::new)?;
                lines.push(b'\n');
            }
        }
        self.length = disk::append(&dir.join(FILE), &lines)?;
        Ok(())
    }

    fn write_hyperparams(dir: &Path, hyperparams: &Hyperparams) -> Result<()> {
        let document = serde_json::to_string_pretty(hyperparams).map_err(Error::new)? + "\n";
        disk::set(&dir.join("hparams.json"), (!hyperparams.is_empty()).then_some(document))
    }
}
