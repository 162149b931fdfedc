use std::io::BufRead;
use std::path::Path;

use firebox_core::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::disk;
use super::file_log::{FileLog, file_logger};
use super::format::{Fingerprint, Format, HyperparamsFile};
use crate::entry::Entry;
use crate::{Scalars, number};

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

    const HYPERPARAMS: Option<HyperparamsFile> = Some(HyperparamsFile {
        name: "hparams.json",
        text: |all| Ok(serde_json::to_string_pretty(all).map_err(Error::new)? + "\n"),
    });

    fn extent(&self) -> u64 {
        self.length
    }

    fn catch_up(&self, dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let known = if disk::length(&path)? < self.length { 0 } else { self.length };
        Self::cut(&path, known, u64::MAX)
    }

    fn rewind(dir: &Path, target: &Self) -> Result<Self> {
        Self::cut(&dir.join(FILE), 0, target.length)
    }

    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()> {
        let mut lines = Vec::new();
        entries.iter().try_for_each(|entry| write_line(entry, &mut lines))?;
        self.length = disk::append(&dir.join(FILE), &lines)?;
        Ok(())
    }

    fn fingerprint(entry: &Entry) -> Option<Fingerprint> {
        let mut line = Vec::new();
        write_line(entry, &mut line).ok()?;
        line.strip_suffix(b"\n").map(crc32c::crc32c)
    }

    fn fingerprints(&self, dir: &Path, end: Option<&Self>) -> Result<Vec<Fingerprint>> {
        let (path, most) = (dir.join(FILE), end.map_or(u64::MAX, Self::extent));
        let (_, end) = disk::whole_lines(&path, self.length, |_, end| end <= most)?;
        let lines = disk::read(&path, self.length..end)?.split(b'\n');
        let fingerprints: Result<_> = lines.map(|line| Ok(crc32c::crc32c(&line?))).collect();
        fingerprints.context(|| format!("cannot read {}", path.display()))
    }
}

impl Lines {
    /// Shortens a file to its whole lines, and to `most` bytes. A line ends at byte `known`.
    fn cut(path: &Path, known: u64, most: u64) -> Result<Self> {
        let (_, length) = disk::whole_lines(path, known, |_, end| end <= most)?;
        disk::truncate(path, length)?;
        Ok(Self { length })
    }
}

fn write_line(entry: &Entry, lines: &mut Vec<u8>) -> Result<()> {
    if let Entry::Metrics(at, metrics) = entry {
        serde_json::to_writer(&mut *lines, &Line { step: at.step, metrics }).map_err(Error::new)?;
        lines.push(b'\n');
    }
    Ok(())
}
