//! Reading the records of one shard, from any place in it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use firebox_core::internal::panic::error_of_panic;
use firebox_core::internal::text::printable;
use firebox_core::{Context, Error, Result, ensure, warning};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache::Cache;
use super::content::{self, Columns, Content};
use super::digest::{Digest, chain};
use super::fields::fields_of;
use super::lines::Lines;
use super::shard::{Format, NO_RECORD, Seen, Shard, Stamp};
use super::unpacked::Unpacker;

/// serde quotes the value that it did not expect, which may be a whole book.
const LONGEST_MESSAGE: usize = 200;

/// How the shards of a corpus are read.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) columns: Columns,
    pub(crate) longest: usize,
    pub(crate) skips: bool,
    pub(crate) cache: Arc<Cache>,
    has_warned: Arc<AtomicBool>,
}

impl Options {
    pub(crate) fn new<R: DeserializeOwned>() -> Self {
        let (cache, has_warned) = Default::default();
        Self { columns: fields_of::<R>(), longest: 16 << 20, skips: false, cache, has_warned }
    }
}

/// A place between two records of a shard. It is saved.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The good records before it.
    records: u64,
    /// Of those records.
    digest: u64,
    /// The file that `offset` and `line` hold for. Another with the same records may take its place.
    stamp: Option<Stamp>,
    offset: u64,
    line: u64,
}

pub(crate) struct Record<R> {
    pub(crate) value: R,
    pub(crate) digest: Digest,
    pub(crate) line: u64,
}

/// It reads one record ahead, so it knows the end of the shard as soon as it has given the last.
pub(crate) struct Records<R> {
    shard: Arc<Shard>,
    options: Options,
    lines: Lines,
    /// Just before `ahead`.
    place: Place,
    ahead: Option<Record<R>>,
    skipped: u64,
}

impl<R: Serialize + DeserializeOwned> Records<R> {
    /// Goes on at `place`.
    pub(crate) fn open(
        shard: &Arc<Shard>,
        options: &Options,
        place: Place,
        unpacker: &Unpacker,
    ) -> Result<Self> {
        let start = if place.stamp == Some(shard.stamp) { place } else { Place::default() };
        let copies = (unpacker, &options.cache);
        let content = content::from_offset(shard, options.columns, start.offset, copies);
        let mut records = Self::new(shard, options, content, start)?;
        if start.records < place.records {
            records.pass_over(place.records)?;
            records.skipped = 0;
        }
        Ok(records)
    }

    /// What the first `count` records of a shard show. It makes no copy.
    pub(crate) fn survey(shard: &Arc<Shard>, options: &Options, count: u64) -> Result<Seen> {
        let content = content::from_start(shard, options.columns);
        let mut records = Self::new(shard, options, content, Place::default())?;
        let first = records.ahead.as_ref().map_or(NO_RECORD, |record| record.digest.hash);
        records.pass_over(count)?;
        Ok(Seen { first: Some(first), ..records.seen() })
    }

    fn new(
        shard: &Arc<Shard>,
        options: &Options,
        content: Result<Content>,
        place: Place,
    ) -> Result<Self> {
        let content = content.context(|| format!("cannot read {shard}"))?;
        let mut records = Self {
            shard: shard.clone(),
            options: options.clone(),
            lines: Lines::new(content, place.offset, place.line, options.longest),
            place: Place { stamp: Some(shard.stamp), ..place },
            ahead: None,
            skipped: 0,
        };
        records.read_ahead()?;
        Ok(records)
    }

    pub(crate) fn next(&mut self) -> Result<Option<Record<R>>> {
        let Some(record) = self.ahead.take() else { return Ok(None) };
        self.place.records += 1;
        self.place.digest = chain(self.place.digest, record.digest.hash);
        self.read_ahead()?;
        Ok(Some(record))
    }

    pub(crate) fn place(&self) -> Place {
        self.place
    }

    pub(crate) fn seen(&self) -> Seen {
        let Place { records, digest, .. } = self.place;
        Seen { first: None, records, digest, is_whole: self.ahead.is_none() }
    }

    /// The bad records that were skipped since the last call.
    pub(crate) fn take_skipped(&mut self) -> u64 {
        std::mem::take(&mut self.skipped)
    }

    fn pass_over(&mut self, count: u64) -> Result<()> {
        while self.place.records < count && self.next()?.is_some() {}
        Ok(())
    }

    fn read_ahead(&mut self) -> Result<()> {
        loop {
            (self.place.offset, self.place.line) = (self.lines.offset, self.lines.number);
            let parsed = self.lines.next().map(|line| Some(parse(line?, self.shard.format)));
            let line = self.lines.number;
            // What cannot be read is never skipped: where the next record begins is not known.
            match parsed.context(|| format!("cannot read {}", self.shard.at(line)))? {
                None => return Ok(()),
                Some(Ok((value, digest))) => {
                    self.ahead = Some(Record { value, digest, line });
                    return Ok(());
                }
                Some(Err(error)) => {
                    self.skip(error.context(format!("bad record in {}", self.shard.at(line))))?;
                }
            }
        }
    }

    fn skip(&mut self, error: Error) -> Result<()> {
        if !self.options.skips {
            return Err(error);
        }
        if !self.options.has_warned.swap(true, Ordering::Relaxed) {
            warning!("{error}; it is skipped, and others like it are only counted");
        }
        self.skipped += 1;
        Ok(())
    }
}

fn parse<R: Serialize + DeserializeOwned>(line: &[u8], format: Format) -> Result<(R, Digest)> {
    let parse = || {
        let value = match format {
            Format::Text => {
                let text = str::from_utf8(line).context(|| "it is not UTF-8")?;
                ensure!(!text.contains('\0'), "it has a zero byte, so it is not UTF-8 text");
                serde_json::from_value(Value::from_iter([("text", text)]))
            }
            Format::JsonLines | Format::Parquet => serde_json::from_slice(line)
                .or_else(|_| serde_json::from_slice(&with_null_for_non_finite(line))),
        };
        let value = value.map_err(|error| explain(&error, line, format))?;
        Digest::of(&value).map(|digest| (value, digest))
    };
    // The user's `Deserialize` runs here.
    catch_unwind(AssertUnwindSafe(parse)).map_err(error_of_panic)?
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. In a field that is not read they must not
/// matter, and in one that is they are null, as in Parquet.
fn with_null_for_non_finite(mut line: &[u8]) -> Vec<u8> {
    let (mut json, mut is_in_string) = (Vec::with_capacity(line.len()), false);
    while let [first, ..] = line {
        let words = ["NaN", "Infinity", "-Infinity"].map(str::as_bytes);
        if let Some(word) = words.iter().find(|word| !is_in_string && line.starts_with(word)) {
            json.extend(b"null");
            line = &line[word.len()..];
            continue;
        }
        is_in_string ^= *first == b'"';
        let (taken, rest) = line.split_at(line.len().min(if *first == b'\\' { 2 } else { 1 }));
        json.extend(taken);
        line = rest;
    }
    json
}

fn explain(error: &serde_json::Error, line: &[u8], format: Format) -> Error {
    if let Err(cause) = str::from_utf8(line) {
        return Error::new(cause).context("it is not UTF-8");
    }
    let (message, column) = (error.to_string(), error.column());
    let mut message = printable(message.trim_end_matches(&format!(" at line 1 column {column}")));
    if message.len() > LONGEST_MESSAGE {
        let [start, end] = [LONGEST_MESSAGE / 2, message.len() - LONGEST_MESSAGE / 2];
        let middle = message.floor_char_boundary(start)..message.floor_char_boundary(end);
        message.replace_range(middle, "...");
    }
    let line = line.trim_ascii();
    Error::new(match format {
        Format::Text => format!("{message}; a line of text has only the field `text`"),
        Format::Parquet => message,
        Format::JsonLines if line.starts_with(b"{") && line.ends_with(b"}") => {
            format!("{message} at column {column}")
        }
        Format::JsonLines => {
            format!("{message} at column {column}; each line must be one whole JSON object")
        }
    })
}
