//! One file of a corpus, and what is known of its content.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use firebox_core::internal::text::printable;
use firebox_core::{Context, Result, bail, ensure};
use flate2::CrcWriter;
use serde::{Deserialize, Serialize};

use crate::format::extension;

/// The digest of the first record of a shard that has none.
pub(crate) const NO_RECORD: u64 = 0;

#[derive(Debug)]
pub(crate) struct Shard {
    pub(crate) path: PathBuf,
    /// The path within the corpus, with `/` between its parts.
    pub(crate) name: String,
    pub(crate) format: Format,
    pub(crate) stamp: Stamp,
    seen: Mutex<Seen>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    JsonLines,
    Parquet,
}

/// Tells a file from another without reading much of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    /// The CRC-32 of evenly spaced pieces, or of all of a small file.
    pub(crate) sample: u32,
    /// In nanoseconds since 1970. A file that is sampled whole needs none.
    pub(crate) modified: Option<u64>,
}

/// How much of a shard has been read, and a hash of that. It depends on the records alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seen {
    /// The digest of the first record, once that has been looked for.
    pub(crate) first: Option<u64>,
    pub(crate) records: u64,
    /// The chained hash of those records.
    pub(crate) digest: u64,
    /// Whether the shard was read to its end.
    pub(crate) is_whole: bool,
}

impl Shard {
    /// Reads up to `sampled` bytes of the file.
    pub(crate) fn new(path: PathBuf, name: String, sampled: u64) -> Result<Self> {
        let describe = || {
            let stamp = Stamp::of(&path, sampled)?;
            let Some(format) = Format::of(&path) else {
                bail!(
                    "its name does not say what it holds: end it in .jsonl, .txt or .parquet, \
                     before any .gz or .zst"
                );
            };
            Result::<_>::Ok((format, stamp))
        };
        let (format, stamp) = describe().context(|| format!("cannot read {}", shown(&path)))?;
        Ok(Self { path, name, format, stamp, seen: Mutex::default() })
    }

    /// Fails if the file was written after it was stamped.
    pub(crate) fn ensure_unchanged(&self) -> Result<()> {
        let now = self.path.metadata()?;
        let Stamp { size, modified: then, .. } = self.stamp;
        ensure!(
            now.len() == size && then.is_none_or(|then| then == modified(&now)),
            "it has changed since the corpus was opened"
        );
        Ok(())
    }

    pub(crate) fn seen(&self) -> Seen {
        *self.lock()
    }

    /// Keeps `news` if it reaches further into the shard than what is known.
    pub(crate) fn note(&self, news: Seen) {
        let mut seen = self.lock();
        let first = seen.first.or(news.first);
        let is_more = (news.records, news.is_whole) > (seen.records, seen.is_whole);
        *seen = Seen { first, ..if is_more { news } else { *seen } };
    }

    /// Names a line of this file for the user.
    pub(crate) fn at(&self, line: u64) -> String {
        let unit = if self.format == Format::Parquet { "row" } else { "line" };
        format!("{self}, {unit} {line}")
    }

    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.path))
    }
}

/// A path for a message.
pub(crate) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// A shard's name without the extensions of its format and its compression, which may change.
pub(crate) fn stem(name: &str) -> &str {
    let ending = format!(".{}", extension(name.as_ref()));
    name.to_ascii_lowercase().rfind(&ending).map_or(name, |end| &name[..end])
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match extension(path).as_str() {
            "txt" | "text" | "md" => Some(Self::Text),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            "parquet" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }
}

impl Stamp {
    fn of(path: &Path, sampled: u64) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file, so it cannot be read again");
        let (size, mut file) = (metadata.len(), File::open(path)?);
        let pieces = if size <= sampled { 1 } else { (sampled >> 16).clamp(2, 16) };
        let length = sampled.min(size) / pieces;
        let mut sample = CrcWriter::new(io::sink());
        for piece in 0..pieces {
            // The last piece ends with the file, where gzip keeps a checksum of all of it.
            file.seek(SeekFrom::Start((size - length) * piece / (pieces - 1).max(1)))?;
            io::copy(&mut file.by_ref().take(length), &mut sample)?;
        }
        let modified = (size > sampled).then(|| modified(&metadata));
        Ok(Self { size, sample: sample.crc().sum(), modified })
    }
}

fn modified(metadata: &Metadata) -> u64 {
    let time = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    time.map_or(0, |time| time.as_nanos() as u64)
}
