//! Reading the records of one shard, from any place in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use firebox_core::{Context, Error, Result, warning};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::content::{self, Columns, Content};
use super::lines::Lines;
use super::parse::parse;
use super::shard::{NO_RECORD, Seen, Shard, Stamp};
use super::unpacked::Unpacker;
use crate::digest::{Digest, chain};
use crate::shape::Shape;

/// How the shards of a corpus are read.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) columns: Columns,
    /// The most bytes in a line.
    pub(crate) longest: usize,
    /// Whether bad records are skipped.
    pub(crate) skips: bool,
    pub(crate) cache: Arc<Cache>,
    has_warned: Arc<AtomicBool>,
}

impl Options {
    pub(crate) fn new<R: DeserializeOwned>() -> Self {
        let (cache, has_warned) = Default::default();
        let columns = Shape::of::<R>().fields();
        Self { columns, longest: 16 << 20, skips: false, cache, has_warned }
    }
}

/// A place between two records of a shard. It is saved.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The good records before it.
    records: u64,
    /// The chained hash of those records.
    digest: u64,
    /// The file in which `offset` and `line` are valid. In another file with the same records, such
    /// as a recompressed one, the place is found by counting `records`.
    stamp: Option<Stamp>,
    offset: u64,
    line: u64,
}

impl Place {
    pub(crate) fn largest_count(&self) -> u64 {
        self.records.max(self.offset).max(self.line)
    }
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

    /// Counts and hashes the first `count` records of a shard. It writes nothing to the cache.
    pub(crate) fn survey(shard: &Arc<Shard>, options: &Options, count: u64) -> Result<Seen> {
        let content = content::from_start(shard, options.columns);
        let mut records = Self::new(shard, options, content, Place::default())?;
        let first = match &records.ahead {
            Some(record) => record.digest.stable_hash(&record.value)?,
            None => NO_RECORD,
        };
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
