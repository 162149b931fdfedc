//! Files of rows as datasets of the user's type.
//!
//! `delimited` and `records` find the rows in a file, `columns` matches their columns to the type's
//! fields, and `cell` hands each row to serde. It converts a cell to the type of its field and hashes
//! the result. So the fingerprint depends on the values, and not on how the file writes them.

mod cell;
mod columns;
mod delimited;
mod layout;
mod misfit;
mod number;
mod quoting;
mod records;

use std::cell::RefCell;
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use firebox_core::{BoxError, Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::delimited::Options;
use self::number::Mark;
use crate::digest::Digest;
use crate::fingerprint::Fingerprint;
use crate::{Dataset, Split, Subset, format};

/// Of the results of a `map`. To hash all could take longer than the `map` itself.
const SAMPLED_ROWS: usize = 1000;

/// The rows of a CSV, TSV, JSON Lines or Parquet file, in memory. Clones share them.
///
/// A struct takes its fields from the columns of the same names, and a tuple or `Vec` by position.
/// A checkpoint is refused for a table whose rows have changed.
///
/// ```
/// use firebox_data::{Loader, Table};
///
/// #[derive(Clone, serde::Deserialize)]
/// struct Row { text: String, stars: u8 }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("reviews.csv");
/// std::fs::write(&path, "Id;Text;Stars\n1;Good, really;5.0\n2;Dull;2\n")?;
/// let table = Table::<Row>::open(&path)?;
/// assert_eq!((&*table.rows()[0].text, table.rows()[0].stars), ("Good, really", 5));
///
/// let (train, held_out) = table.split(0.5, 7)?;
/// let loader = Loader::new(train, 32).shuffle();
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Table<T> {
    rows: Arc<Vec<T>>,
    fingerprint: String,
}

impl<T: DeserializeOwned> Table<T> {
    /// Reads the file at `path`. Its extension gives the format: `jsonl`, `ndjson` or `json`;
    /// `parquet` or `pq`; and otherwise text with a header and separators. Text may be packed by
    /// gzip or zstd.
    ///
    /// # Errors
    ///
    /// Fails if there is no row, or at the first that is not a `T`, with its line and column.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        TableFormat::new().open(path)
    }
}

impl<T> Table<T> {
    /// All rows, in the file's order.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }

    /// Converts every row now, for example to its tokens.
    ///
    /// The new table's fingerprint also covers the values in up to 1,000 of the results, so a
    /// checkpoint is refused if `change` now gives others. For what must not count or cannot be
    /// serialized, use the loader's [`augment`](crate::Loader::augment) or
    /// [`collate`](crate::Loader::collate).
    ///
    /// # Errors
    ///
    /// The first error of `change`, with the number of its row.
    pub fn map<U: Serialize>(
        &self,
        mut change: impl FnMut(&T) -> Result<U, BoxError>,
    ) -> Result<Table<U>> {
        let rows = self.rows.iter().zip(1u64..);
        let rows = rows.map(|(row, number)| change(row).context(|| format!("row {number}")));
        let rows = rows.collect::<Result<Vec<_>>>()?;

        let mut fingerprint = Fingerprint::default();
        fingerprint.add(0, self.fingerprint.as_bytes());
        for row in rows.iter().step_by(rows.len().div_ceil(SAMPLED_ROWS)) {
            // The key is the same for any order of a `HashSet`. What JSON cannot hold is left out.
            let key = Digest::of(row).map_or(0, |digest| digest.key);
            fingerprint.add(1, &key.to_le_bytes());
        }
        Ok(Table { rows: Arc::new(rows), fingerprint: fingerprint.finish() })
    }

    fn read(rows: impl FnOnce(&RefCell<Fingerprint>) -> Result<Vec<T>>) -> Result<Self> {
        let fingerprint = RefCell::default();
        let rows = rows(&fingerprint)?;
        ensure!(!rows.is_empty(), "it has no rows");
        Ok(Self { rows: Arc::new(rows), fingerprint: fingerprint.into_inner().finish() })
    }
}

impl<T: Clone + Send + Sync + 'static> Table<T> {
    /// The rows to train on, and a `share` of all that is held out. It is short for
    /// [`Split::plain`] and [`Split::hold_out`], and fails as that does.
    pub fn split(&self, share: f64, seed: u64) -> Result<(Subset<T>, Subset<T>)> {
        Split::plain(self.clone(), seed).hold_out(share)
    }
}

impl<T: Clone + Send + Sync + 'static> Dataset for Table<T> {
    type Item = T;

    fn len(&self) -> usize {
        self.rows().len()
    }

    fn get(&self, index: usize) -> Result<T, BoxError> {
        self.rows.get(index)
    }

    fn fingerprint(&self) -> Option<String> {
        Some(format!("table {}", self.fingerprint))
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), fingerprint: self.fingerprint.clone() }
    }
}

impl<T> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("rows", &self.rows().len()).finish_non_exhaustive()
    }
}

/// Opens a [`Table`] with settings that cannot be detected from its file.
///
/// ```
/// use firebox_data::TableFormat;
///
/// let format = TableFormat::new().without_header().decimal(',');
/// let table = format.parse::<(String, f64)>(b"flour;1,250\nsalt;0,005\n")?;
/// assert_eq!(table.rows()[0], ("flour".into(), 1.25));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct TableFormat {
    lacks_header: bool,
    separator: Option<char>,
    decimal: Option<char>,
}

impl TableFormat {
    /// The format that [`Table::open`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// The first line is a row already. A struct then takes its fields by position.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { lacks_header: true, ..self }
    }

    /// What stands between cells. By default it is a comma, semicolon, tab or `|`, whichever fits.
    #[must_use]
    pub fn separator(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// Whether `'.'` or `','` begins the fraction of a number. The other then separates
    /// thousands. By default it is detected for each column, and an ambiguous number is an error.
    #[must_use]
    pub fn decimal(self, mark: char) -> Self {
        Self { decimal: Some(mark), ..self }
    }

    /// Like [`Table::open`], in this format.
    ///
    /// # Errors
    ///
    /// As [`Table::open`]. Also if the separator is a quote, a line end or not ASCII, or if the
    /// decimal mark is neither `'.'` nor `','`.
    pub fn open<T: DeserializeOwned>(&self, path: impl AsRef<Path>) -> Result<Table<T>> {
        let path = path.as_ref();
        let text = || {
            let mut bytes = Vec::new();
            format::open(path)?.read_to_end(&mut bytes)?;
            decode(bytes)
        };
        let table = Table::read(|fingerprint| {
            let options = self.options()?;
            match format::extension(path).as_str() {
                "parquet" | "pq" => records::parquet(path, options.decimal, fingerprint),
                "jsonl" | "ndjson" | "json" => {
                    records::json_lines(&text()?, options.decimal, fingerprint)
                }
                "tsv" | "tab" => {
                    delimited::read(&text()?, Options { usual: b'\t', ..options }, fingerprint)
                }
                _ => delimited::read(&text()?, options, fingerprint),
            }
        });
        table.context(|| format!("cannot read {}", path.display()))
    }

    /// Like [`open`](Self::open), for CSV or TSV that is in memory.
    pub fn parse<T: DeserializeOwned>(&self, text: &[u8]) -> Result<Table<T>> {
        Table::read(|fingerprint| {
            delimited::read(&decode(text.into())?, self.options()?, fingerprint)
        })
    }

    fn options(&self) -> Result<Options> {
        let separator = match self.separator {
            Some(c) if !c.is_ascii() || matches!(c, '"' | '\n' | '\r') => {
                bail!("{c:?} cannot be a separator")
            }
            other => other.map(|c| c as u8),
        };
        let decimal = match self.decimal {
            None => None,
            Some('.') => Some(Mark::Point),
            Some(',') => Some(Mark::Comma),
            Some(c) => bail!("the decimal mark is '.' or ',', not {c:?}"),
        };
        Ok(Options { has_header: !self.lacks_header, separator, usual: b',', decimal })
    }
}

/// The text without byte order marks, and with every kind of line end as a line feed.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let mut text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) => {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = good.split(|&byte| byte == b'\n').count();
            bail!("line {line} is not UTF-8 text; save the file as UTF-8");
        }
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    if text.contains('\r') {
        text = text.replace("\r\n", "\n");
        text = text.replace('\r', "\n");
    }
    // Files that were joined have a mark before each header, which would make that look like a row.
    if text.contains("\n\u{feff}") {
        text = text.replace("\n\u{feff}", "\n");
    }
    Ok(text)
}
