use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder, Terminator, WriterBuilder};
use firebox_core::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::file_log::{FileLog, file_logger};
use super::format::{Fingerprint, Format, HyperparamsFile};
use super::{disk, yaml};
use crate::Scalars;
use crate::entry::Entry;
use crate::number::python_repr;

/// Writes `metrics.csv` and `hparams.yaml` in Lightning's layout.
///
/// There is a line for each row, and the columns are sorted by name. A new column in mid-run gives
/// the older lines an empty cell. A name that a spreadsheet would take for a formula gets a `'` in
/// front.
///
/// ```
/// use firebox_loggers::{CsvLogger, Loggers, RunFolder, Status};
///
/// # let run = tempfile::tempdir()?;
/// let loggers = Loggers::from(CsvLogger::new(RunFolder::exact(&run)));
/// loggers.log_metrics(1, [("loss", 0.5)])?;
/// loggers.log_metrics(2, [("accuracy", 1.0)])?;
/// loggers.finalize(Status::Success)?;
///
/// let table = std::fs::read_to_string(run.path().join("metrics.csv"))?;
/// assert_eq!(table, "accuracy,loss,step\r\n,0.5,1\r\n1.0,,2\r\n");
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct CsvLogger(FileLog<Table>);

file_logger!(CsvLogger, Table);

const FILE: &str = "metrics.csv";
const STEP: &str = "step";

/// A position in `metrics.csv`. It counts rows and not bytes, because a new column changes every line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Table {
    columns: Vec<String>,
    rows: u64,
    /// The file's bytes, which show whether another logger has written since.
    #[serde(skip)]
    length: u64,
}

impl Format for Table {
    const KIND: &str = "csv";

    const HYPERPARAMS: Option<HyperparamsFile> =
        Some(HyperparamsFile { name: "hparams.yaml", text: |all| Ok(yaml::document(all)) });

    fn extent(&self) -> u64 {
        self.rows
    }

    fn catch_up(&self, dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        if disk::length(&path)? == self.length {
            Ok(self.clone())
        } else {
            Self::cut(&path, u64::MAX)
        }
    }

    fn rewind(dir: &Path, target: &Self) -> Result<Self> {
        let path = dir.join(FILE);
        let mut table = Self::cut(&path, target.rows)?;
        if table.rows > 0 && table.columns != target.columns {
            table.rearrange(&path, target.columns.clone())?;
        }
        Ok(table)
    }

    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()> {
        let rows = entries.iter().filter_map(|entry| match entry {
            Entry::Metrics(at, metrics) => Some((at.step, metrics)),
            _ => None,
        });
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return Ok(());
        }
        let path = dir.join(FILE);
        let keys = rows.iter().flat_map(|(_, metrics)| metrics.keys()).chain(&self.columns);
        let names: BTreeSet<&str> = keys.map(String::as_str).chain([STEP]).collect();
        let columns: Vec<String> = names.into_iter().map(Into::into).collect();
        let mut lines = Vec::new();
        if self.rows == 0 {
            write_lines(&mut lines, [Ok(header(&columns))])?;
            self.columns = columns;
        } else if columns != self.columns {
            self.rearrange(&path, columns)?;
        }
        write_lines(&mut lines, rows.iter().map(|&(step, metrics)| Ok(self.line(step, metrics))))?;
        self.length = disk::append(&path, &lines)?;
        self.rows += rows.len() as u64;
        Ok(())
    }

    fn fingerprint(entry: &Entry) -> Option<Fingerprint> {
        let Entry::Metrics(at, metrics) = entry else { return None };
        let names = metrics.keys().map(String::as_str).chain([STEP]);
        Some(fingerprint(names.map(|name| (name, cell(name, at.step, metrics)))))
    }

    fn fingerprints(&self, dir: &Path, end: Option<&Self>) -> Result<Vec<Fingerprint>> {
        let path = dir.join(FILE);
        let table = Self::scan(&path, end.map_or(u64::MAX, Self::extent))?;
        let lines = reader(&path, table.length)?.into_byte_records();
        let fingerprints = lines.skip(self.rows as usize).map(|line| {
            let line = line.context(|| format!("cannot read {}", path.display()))?;
            Ok(fingerprint(table.columns.iter().map(String::as_str).zip(&line)))
        });
        fingerprints.collect()
    }
}

impl Table {
    /// Shortens a file to its whole rows, and to `most` of them.
    fn cut(path: &Path, most: u64) -> Result<Self> {
        let table = Self::scan(path, most)?;
        disk::truncate(path, table.length)?;
        Ok(table)
    }

    /// The part of a file up to its last whole row, or up to row `most`. A lone header is nothing.
    fn scan(path: &Path, most: u64) -> Result<Self> {
        let mut reader = reader(path, disk::length(path)?)?;
        let header = reader.byte_headers().context(|| format!("cannot read {}", path.display()))?;
        let columns = header.iter().map(unescape).collect();
        let header_end = reader.position().byte();

        // Only the header has quotes, so below it a row is a line.
        let (lines, length) = disk::whole_lines(path, header_end, |lines, _| lines <= most)?;
        Ok(match lines {
            0 => Self::default(),
            rows => Self { columns, rows, length },
        })
    }

    /// Rewrites the file with other columns.
    fn rearrange(&mut self, path: &Path, columns: Vec<String>) -> Result<()> {
        let source = |name| self.columns.iter().position(|column| column == name);
        let sources: Vec<Option<usize>> = columns.iter().map(source).collect();
        let mut old = reader(path, self.length)?;
        let header = header(&columns);
        self.length = disk::replace(path, move |file| {
            let lines = old.byte_records().map(|line| {
                let line = line.map_err(Error::new)?;
                Ok(sources
                    .iter()
                    .map(|&at| at.and_then(|at| line.get(at)).unwrap_or(b""))
                    .collect())
            });
            write_lines(file, std::iter::once(Ok(header)).chain(lines))
        })?;
        self.columns = columns;
        Ok(())
    }

    fn line(&self, step: u64, metrics: &Scalars) -> ByteRecord {
        self.columns.iter().map(|column| cell(column, step, metrics)).collect()
    }
}

fn cell(column: &str, step: u64, metrics: &Scalars) -> String {
    match (column, metrics.get(column)) {
        (STEP, _) => step.to_string(),
        // Readers of Lightning's files take this column for an integer.
        ("epoch", Some(epoch)) if epoch.fract() == 0.0 => epoch.to_string(),
        (_, value) => value.copied().map(python_repr).unwrap_or_default(),
    }
}

/// A checksum of a row's filled cells and their columns. It stays the same when columns are added or moved.
fn fingerprint<'a>(cells: impl Iterator<Item = (&'a str, impl AsRef<[u8]>)>) -> Fingerprint {
    let filled = BTreeMap::from_iter(cells.filter(|(_, cell)| !cell.as_ref().is_empty()));
    let parts = filled.iter().flat_map(|(name, cell)| [name.as_bytes(), b"=", cell.as_ref(), b","]);
    parts.fold(0, crc32c::crc32c_append)
}

fn reader(path: &Path, length: u64) -> Result<csv::Reader<impl Read + use<>>> {
    Ok(ReaderBuilder::new().flexible(true).from_reader(disk::read(path, 0..length)?))
}

fn write_lines(to: impl Write, lines: impl IntoIterator<Item = Result<ByteRecord>>) -> Result<()> {
    let mut writer = WriterBuilder::new().terminator(Terminator::CRLF).from_writer(to);
    for line in lines {
        writer.write_byte_record(&line?).map_err(Error::new)?;
    }
    Ok(writer.flush()?)
}

fn header(columns: &[String]) -> ByteRecord {
    let escape = |name: &String| {
        let is_risky = name.starts_with(['\'', '\t', '\r', '\n'])
            || name.trim_start().starts_with(['=', '+', '-', '@']);
        if is_risky { format!("'{name}") } else { name.clone() }
    };
    columns.iter().map(escape).collect()
}

fn unescape(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell.strip_prefix(b"'").unwrap_or(cell)).into()
}
