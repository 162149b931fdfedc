//! A shard as lines of bytes that can be entered at any offset. Parquet becomes JSON Lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use firebox_core::Result;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::Cache;
use super::shard::{Format, Shard, Stamp};
use super::unpacked::Unpacker;
use crate::format;

/// A smaller file is unpacked from its start in a few milliseconds, and gets no copy.
const WORTH_A_COPY: u64 = 256 << 10;
/// It changes with the layout of a copy, and with how Parquet becomes JSON.
const VERSION: u32 = 1;

pub(crate) type Content = Box<dyn BufRead + Send>;
/// The columns to read from Parquet, or `None` for all.
pub(crate) type Columns = Option<&'static [&'static str]>;

/// Reads from the start, without the cache.
pub(crate) fn from_start(shard: &Shard, columns: Columns) -> Result<Content> {
    shard.ensure_unchanged()?;
    if shard.format != Format::Parquet {
        return format::open(&shard.path);
    }
    let wanted = move |name: &str| columns.is_none_or(|columns| columns.contains(&name));
    let rows = format::parquet_rows(&shard.path, wanted)?;
    Ok(Box::new(BufReader::new(AsLines { rows, line: io::Cursor::default() })))
}

/// Seeks in a plain file. Anything else goes through an unpacked copy in the cache.
pub(crate) fn from_offset(
    shard: &Arc<Shard>,
    columns: Columns,
    offset: u64,
    (unpacker, cache): (&Unpacker, &Arc<Cache>),
) -> Result<Content> {
    shard.ensure_unchanged()?;
    if shard.format != Format::Parquet && !format::is_compressed(&shard.path)? {
        let mut file = File::open(&shard.path)?;
        file.seek(SeekFrom::Start(offset))?;
        return Ok(Box::new(BufReader::with_capacity(1 << 16, file)));
    }
    let Stamp { size, sample, modified } = shard.stamp;
    let chosen = columns.filter(|_| shard.format == Format::Parquet);
    let chosen = chosen.map_or(0, |columns| xxh3_64(columns.join("\n").as_bytes()));
    let name = format!("v{VERSION}-{size:x}-{sample:x}-{:x}-{chosen:x}", modified.unwrap_or(0));
    let name = (size >= WORTH_A_COPY).then_some(name.as_str());
    let shard = shard.clone();
    let reopen = Box::new(move || from_start(&shard, columns));
    Ok(Box::new(unpacker.open(cache, name, reopen, offset)?))
}

struct AsLines<I> {
    rows: I,
    line: io::Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = Result<Value>>> Read for AsLines<I> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty()
            && let Some(row) = self.rows.next()
        {
            let mut line = serde_json::to_vec(&row.map_err(io::Error::other)?)?;
            line.push(b'\n');
            self.line = io::Cursor::new(line);
        }
        self.line.read(into)
    }
}
