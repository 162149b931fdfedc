//! `metrics.csv` and `metrics.jsonl`. A last line without its end is still being written.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use firebox_core::{Error, Result, bail, ensure};
use serde_json::Value;

use super::tail::{Change, Tail, end_of_lines, part};
use crate::series::Curves;

pub(crate) const CSV: &str = "metrics.csv";
pub(crate) const JSON_LINES: &str = "metrics.jsonl";
const STEP: &str = "step";

#[derive(Debug)]
pub(super) struct Rows {
    tail: Tail,
    /// The names in the header of a CSV file, once that has been read.
    columns: Vec<String>,
    /// How many rows have been read, a header included.
    rows: u64,
    pub(super) curves: Curves,
    /// The first fault in the file. The other rows are still read, if they can be.
    pub(super) fault: Option<String>,
}

impl Rows {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            tail: Tail::new(path),
            columns: Vec::new(),
            rows: 0,
            curves: Curves::new(),
            fault: None,
        }
    }

    pub(super) fn refresh(&mut self) {
        if let Err(error) = self.read() {
            self.note(&error.to_string());
        }
    }

    fn note(&mut self, fault: &str) {
        self.fault.get_or_insert_with(|| format!("{}: {fault}", self.tail.path.display()));
    }

    fn read(&mut self) -> Result<()> {
        let (mut file, length) = match self.tail.change()? {
            Change::None => return Ok(()),
            Change::Grown(file, length) => (file, length),
            Change::Rewritten => {
                *self = Self::new(self.tail.path.clone());
                return self.read();
            }
        };
        let start = self.tail.offset;
        let end = end_of_lines(&mut file, start, length)?;
        self.tail.advance(&mut file, end, length)?;
        if end == 0 {
            // The first line is still being written, unless a bare CR ends it.
            let mut head = Vec::new();
            part(&mut file, 0, length.min(1 << 16))?.read_to_end(&mut head)?;
            let has_bare_cr = head.trim_ascii_end().contains(&b'\r');
            ensure!(!has_bare_cr, "it has no whole line: lines must end with LF or CRLF");
            return Ok(());
        }
        let lines = part(&mut file, start, end)?;
        if self.tail.path.ends_with(CSV) { self.read_csv(lines) } else { self.read_json(lines) }
    }

    fn read_csv(&mut self, lines: impl Read) -> Result<()> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(self.columns.is_empty()).flexible(true).trim(csv::Trim::Headers);
        let (mut reader, mut record) = (builder.from_reader(lines), csv::ByteRecord::new());
        if self.columns.is_empty() {
            // firebox puts a `'` before a name that a spreadsheet would take for a formula.
            let name = |cell: &[u8]| {
                String::from_utf8_lossy(cell.strip_prefix(b"'").unwrap_or(cell)).into()
            };
            (self.columns, self.rows) =
                (reader.byte_headers().map_err(Error::new)?.iter().map(name).collect(), 1);
        }
        let Some(step) = self.columns.iter().position(|name| name.eq_ignore_ascii_case(STEP))
        else {
            bail!(
                "its first line has no column `{STEP}`: it must be UTF-8, with commas between the columns"
            );
        };
        let (mut columns, mut cells) = (vec![Vec::new(); self.columns.len()], Vec::new());
        while reader.read_byte_record(&mut record).map_err(Error::new)? {
            self.rows += 1;
            cells.clear();
            let number = |cell: &[u8]| str::from_utf8(cell).ok()?.parse::<f64>().ok();
            let filled = record
                .iter()
                .map(<[u8]>::trim_ascii)
                .enumerate()
                .filter(|(_, cell)| !cell.is_empty());
            cells.extend(filled.map(|(column, cell)| (column, number(cell))));
            let at = cells
                .iter()
                .find(|cell| cell.0 == step)
                .and_then(|cell| cell.1)
                .filter(|at| at.is_finite());
            let Some(at) = at.filter(|_| record.len() == columns.len()) else {
                if !cells.is_empty() {
                    self.note(&format!(
                        "row {} has no step, or not {} cells",
                        self.rows,
                        columns.len()
                    ));
                }
                continue;
            };
            for &(column, value) in cells.iter().filter(|cell| cell.0 != step) {
                match value {
                    Some(value) => columns[column].push((at, value)),
                    None => self.note(&format!(
                        "`{}` in row {} is no number",
                        self.columns[column], self.rows
                    )),
                }
            }
        }
        for (name, points) in self.columns.iter().zip(columns).filter(|(_, it)| !it.is_empty()) {
            self.curves.entry(name.clone()).or_default().extend(points);
        }
        Ok(())
    }

    fn read_json(&mut self, lines: impl Read) -> Result<()> {
        // NaN and the infinities are text.
        let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
        for line in BufReader::new(lines).split(b'\n') {
            let line = line?;
            self.rows += 1;
            let mut row: BTreeMap<String, Value> =
                serde_json::from_slice(&line).unwrap_or_default();
            match row.remove(STEP).and_then(|step| step.as_f64()) {
                Some(step) => {
                    for (name, value) in
                        row.into_iter().filter_map(|(name, it)| Some((name, number(&it)?)))
                    {
                        self.curves.entry(name).or_default().push((step, value));
                    }
                }
                None if line.trim_ascii().is_empty() => {}
                None => self.note(&format!("line {} is no JSON object with a `{STEP}`", self.rows)),
            }
        }
        Ok(())
    }
}
