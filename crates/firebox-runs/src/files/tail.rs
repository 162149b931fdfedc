//! How far a file has been read, and whether that part is still the same.
//!
//! A log mostly grows, but a resume cuts it short and a new column rewrites it. To notice that without
//! reading all of it again, a [`Tail`] keeps a checksum of both ends of what it has read.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;

/// How many bytes at each end the checksum covers.
const LANDMARK: u64 = 4096;

#[derive(Debug)]
pub(super) struct Tail {
    pub(super) path: PathBuf,
    pub(super) offset: u64,
    /// The file's length when it was last read. What lay after the offset was an unfinished record.
    length: u64,
    landmark: u32,
}

pub(super) enum Change {
    None,
    /// The file, and its length.
    Grown(File, u64),
    /// What was read is no longer there.
    Rewritten,
}

impl Tail {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, offset: 0, length: 0, landmark: 0 }
    }

    pub(super) fn change(&self) -> io::Result<Change> {
        let length = match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            // Anything but a file counts as empty, since opening a pipe would block.
            metadata => metadata.map(|it| if it.is_file() { it.len() } else { 0 })?,
        };
        if length < self.length {
            return Ok(Change::Rewritten);
        } else if length == 0 {
            return Ok(Change::None);
        }
        let mut file = File::open(&self.path)?;
        Ok(match landmark(&mut file, self.offset)? == self.landmark {
            false => Change::Rewritten,
            true if length == self.length => Change::None,
            true => Change::Grown(file, length),
        })
    }

    /// Notes that `file`, which had `length` bytes, has been read up to `offset`.
    pub(super) fn advance(&mut self, file: &mut File, offset: u64, length: u64) -> io::Result<()> {
        (self.offset, self.length) = (offset, length);
        self.landmark = landmark(file, offset)?;
        Ok(())
    }
}

fn landmark(file: &mut File, offset: u64) -> io::Result<u32> {
    let (size, mut bytes) = (offset.min(LANDMARK), Vec::new());
    for start in [0, offset - size] {
        part(file, start, start + size)?.read_to_end(&mut bytes)?;
    }
    Ok(crc32c::crc32c(&bytes))
}

pub(super) fn part(file: &mut File, start: u64, end: u64) -> io::Result<impl Read> {
    file.seek(SeekFrom::Start(start))?;
    Ok(file.take(end.saturating_sub(start)))
}

/// The end of the last whole line between two offsets, or `start` if there is none.
pub(super) fn end_of_lines(file: &mut File, start: u64, mut end: u64) -> io::Result<u64> {
    while end > start {
        let (from, mut bytes) = (end.saturating_sub(1 << 16).max(start), Vec::new());
        part(file, from, end)?.read_to_end(&mut bytes)?;
        if let Some(at) = bytes.iter().rposition(|&byte| byte == b'\n') {
            return Ok(from + at as u64 + 1);
        }
        end = from;
    }
    Ok(start)
}
