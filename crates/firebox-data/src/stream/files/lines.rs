use std::io::BufRead;

use firebox_core::{Result, ensure};

use super::content::Content;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The lines of a shard that are not blank. They end in LF, CRLF or CR.
pub(crate) struct Lines {
    content: Content,
    longest: usize,
    line: Vec<u8>,
    /// The bytes that have been read.
    pub(crate) offset: u64,
    /// The number of the latest line, or of the one that could not be read.
    pub(crate) number: u64,
}

impl Lines {
    /// `content` stands at `offset`, after the line `number`.
    pub(crate) fn new(content: Content, offset: u64, number: u64, longest: usize) -> Self {
        Self { content, longest, line: Vec::new(), offset, number }
    }

    pub(crate) fn next(&mut self) -> Result<Option<&[u8]>> {
        while self.read()? {
            // Files that were joined have a mark in the middle too.
            let start =
                if self.line.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            if !self.line[start..].trim_ascii_start().is_empty() {
                return Ok(Some(&self.line[start..]));
            }
        }
        Ok(None)
    }

    /// Reads a line without its end, and says whether there was one.
    fn read(&mut self) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        loop {
            let bytes = self.content.fill_buf()?;
            if bytes.is_empty() {
                return Ok(!self.line.is_empty());
            }
            let length = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            ensure!(
                self.line.len() + length <= self.longest,
                "the record has more than {} bytes; `Corpus::max_record_bytes` sets that limit",
                self.longest
            );
            self.line.extend_from_slice(&bytes[..length]);
            let end = bytes.get(length).copied();
            self.consume(length + usize::from(end.is_some()));
            if end == Some(b'\r') && self.content.fill_buf()?.starts_with(b"\n") {
                self.consume(1);
            }
            if end.is_some() {
                return Ok(true);
            }
        }
    }

    fn consume(&mut self, amount: usize) {
        self.content.consume(amount);
        self.offset += amount as u64;
    }
}
