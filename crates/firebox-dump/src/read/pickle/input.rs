//! Reads the numbers and strings that follow a pickle's operation codes.

use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroU64;

use firebox_core::{Error, Result, ensure};

use super::object::{NAME_BYTES, Span};
use crate::extent::Extent;
use crate::limits;

/// The longest string that is kept whole. No key or tag is longer.
const TEXT_BYTES: u64 = 1 << 16;
/// Once this much is kept, further strings are probably data, and only names are kept whole.
const AMPLE_BYTES: usize = 16 << 20;
/// How much is kept of a longer string: enough to tell whether it holds a file.
const HEAD_BYTES: u64 = 64;

pub(super) struct Input {
    reader: io::Take<BufReader<Box<dyn Read>>>,
    len: u64,
}

impl Input {
    pub(super) fn open(source: &Extent, start: u64) -> Result<Self> {
        let reader = BufReader::new(source.open(start)?).take(source.len.saturating_sub(start));
        Ok(Self { reader, len: source.len })
    }

    pub(super) fn position(&self) -> u64 {
        self.len - self.reader.limit()
    }

    fn check_left(&self, len: u64) -> Result<()> {
        ensure!(len <= self.reader.limit(), "it is cut short");
        Ok(())
    }

    /// A little-endian number of `width` bytes.
    pub(super) fn unsigned(&mut self, width: usize) -> Result<u64> {
        self.check_left(width as u64)?;
        let mut bytes = [0; 8];
        self.reader.read_exact(&mut bytes[..width])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// A number in two's complement after its size, which takes `width` bytes, if it fits.
    pub(super) fn long(&mut self, width: usize) -> Result<Option<i64>> {
        Ok(match self.unsigned(width)? {
            0 => Some(0),
            len @ 1..=8 => {
                let unused = 64 - 8 * len;
                Some((self.unsigned(len as usize)? << unused).cast_signed() >> unused)
            }
            len => self.skip(len).map(|_| None)?,
        })
    }

    /// A string that follows its size, which takes `width` bytes.
    pub(super) fn counted(&mut self, width: usize, kept: &mut Vec<u8>) -> Result<Span> {
        let len = self.unsigned(width)?;
        self.check_left(len)?;
        let start = NonZeroU64::new(self.position());
        let longest = if kept.len() < AMPLE_BYTES { TEXT_BYTES } else { NAME_BYTES as u64 };
        let mut head = vec![0; if len <= longest { len } else { HEAD_BYTES } as usize];
        self.reader.read_exact(&mut head)?;
        let span = keep(&head, kept)?;
        Ok(Span { start, len, chars: span.chars + self.skip(len - span.len)?, ..span })
    }

    /// Passes over `len` bytes, and counts their characters.
    pub(super) fn skip(&mut self, len: u64) -> Result<u64> {
        self.check_left(len)?;
        let (mut rest, mut chars) = (self.reader.by_ref().take(len), 0);
        while rest.limit() > 0 {
            let bytes = rest.fill_buf()?;
            let count = bytes.len();
            ensure!(count > 0, "it is cut short");
            chars += count_chars(bytes);
            rest.consume(count);
        }
        Ok(chars)
    }

    pub(super) fn line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.reader.by_ref().take(limits::PICKLE_BYTES as u64).read_until(b'\n', &mut line)?;
        if line.len() == limits::PICKLE_BYTES {
            return Err(too_large());
        }
        ensure!(line.pop() == Some(b'\n'), "it is cut short");
        Ok(line)
    }

    /// A line that spells a number, if that fits into `T`.
    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Result<Option<T>> {
        Ok(String::from_utf8_lossy(&self.line()?).trim_end_matches('L').parse().ok())
    }

    /// A line with the `repr` of a string of Python 2.
    pub(super) fn quoted(&mut self, kept: &mut Vec<u8>) -> Result<Span> {
        let line = self.line()?;
        let [b'\'' | b'"', rest @ .., b'\'' | b'"'] = &*line else { return Err(malformed()) };
        let (mut rest, mut bytes) = (rest, Vec::new());
        while let Some((&first, tail)) = rest.split_first() {
            let byte;
            (byte, rest) = match (first, tail) {
                (b'\\', [b'x', tail @ ..]) => hexadecimal(tail, 2).map(|(n, t)| (n as u8, t))?,
                (b'\\', [b'n', tail @ ..]) => (b'\n', tail),
                (b'\\', [b'r', tail @ ..]) => (b'\r', tail),
                (b'\\', [b't', tail @ ..]) => (b'\t', tail),
                (b'\\', [same @ (b'\\' | b'\'' | b'"'), tail @ ..]) => (*same, tail),
                (b'\\', _) => return Err(malformed()),
                plain => plain,
            };
            bytes.push(byte);
        }
        keep(&bytes, kept)
    }

    /// A line in Python's `raw-unicode-escape`.
    pub(super) fn escaped(&mut self, kept: &mut Vec<u8>) -> Result<Span> {
        let line = self.line()?;
        let (mut rest, mut text) = (&*line, String::new());
        while let Some((&first, tail)) = rest.split_first() {
            let code;
            (code, rest) = match (first, tail) {
                (b'\\', [b'u', tail @ ..]) => hexadecimal(tail, 4)?,
                (b'\\', [b'U', tail @ ..]) => hexadecimal(tail, 8)?,
                _ => (first.into(), tail),
            };
            text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        keep(text.as_bytes(), kept)
    }
}

/// Adds a string to the `kept` ones.
pub(super) fn keep(bytes: &[u8], kept: &mut Vec<u8>) -> Result<Span> {
    let (start, end) = (kept.len(), kept.len() + bytes.len());
    if end > limits::PICKLE_BYTES {
        return Err(too_large());
    }
    kept.extend(bytes);
    let (len, kept) = (bytes.len() as u64, start as u32..end as u32);
    Ok(Span { start: None, len, chars: count_chars(bytes), kept })
}

/// The number that the first `digits` bytes spell, and the rest.
fn hexadecimal(text: &[u8], digits: usize) -> Result<(u32, &[u8])> {
    let (number, rest) = text.split_at_checked(digits).ok_or_else(malformed)?;
    let number = str::from_utf8(number).ok().and_then(|text| u32::from_str_radix(text, 16).ok());
    Ok((number.ok_or_else(malformed)?, rest))
}

fn count_chars(utf8: &[u8]) -> u64 {
    utf8.iter().filter(|&&byte| byte & 0xc0 != 0x80).count() as u64
}

fn malformed() -> Error {
    Error::new("a string is malformed")
}

fn too_large() -> Error {
    Error::new(format!("its text is larger than the limit of {} MiB", limits::PICKLE_BYTES >> 20))
}
