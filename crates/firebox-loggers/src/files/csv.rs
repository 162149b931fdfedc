use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder, Terminator, WriterBuilder};
use firebox_core::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::{FileLog, Format, disk, file_logger, yaml};
use crate::entry::Entry;
use crate::number::python_repr;
use crate::{Hyperparams, Scalars};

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

/// Counts rows and not bytes, because a new column changes every line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Table {
    columns: Vec<String>,
    rows: u64,
    /// Shows whether another logger has written since.
    #[serde(skip)]
    length: u64,
}

impl Format for Table {
    const KIND: &str = "csv";

    fn cut(dir: &Path, target: Option<&Self>) -> Result<Self> {
        let path = dir.join(FILE);
        let mut table = Self::scan(&path, target.map_or(u64::MAX, |target| target.rows))?;
        disk::truncate(&path, table.length)?;
        if let Some(target) =
            target.filter(|target| table.rows > 0 && table.columns != target.columns)
        {
            table.rearrange(&path, target.columns.clone())?;
        }
        Ok(table)
    }

    fn extent(&self) -> u64 {
        self.rows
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
        if disk::length(&path)? != self.length {
            *self = Self::cut(dir, None)?;
        }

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

    fn write_hyperparams(dir: &Path, hyperparams: &Hyperparams) -> Result<()> {
        let document = (!hyperparams.is_empty()).then(|| yaml::document(hyperparams));
        disk::set(&dir.join("hparams.yaml"), document)
    }
}

impl Table {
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
        let cell = |column: &String| match (column.as_str(), metrics.get(column)) {
            (STEP, _) => step.to_string(),
            // Readers of Lightning's files take this column for an integer.
            ("epoch", Some(epoch)) if epoch.fract() == 0.0 => epoch.to_string(),
            (_, value) => value.copied().map(python_repr).unwrap_or_default(),
        };
        self.columns.iter().map(cell).collect()
    }
}

fn reader(path: &Path, length: u64) -> Result<csv::Reader<impl Read + use<>>> {
    Ok(ReaderBuilder::new().flexible(true).from_reader(disk::read(path, length)?))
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
