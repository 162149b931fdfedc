//! A run of bytes, which may be a compressed member of a zip archive or a string in a pickle.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use firebox_core::{Result, ensure};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;

use crate::limits::allocate;

/// Skipping more than this just to verify a checksum would cost more than it is worth.
const VERIFIED_SKIP_BYTES: u64 = 1 << 16;

/// Where some bytes lie. It holds no open file, so a folder of any size can be listed.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    source: Source,
    start: u64,
    /// The size in the source.
    pub stored: u64,
    encoding: Encoding,
    /// How many decoded bytes come before the first of this extent.
    skip: u64,
    /// The size once decoded.
    pub len: u64,
    checksum: Option<u32>,
}

#[derive(Clone, Debug)]
enum Source {
    File(Arc<Path>),
    Memory(Shared),
}

#[derive(Clone, Debug)]
struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Raw,
    Deflate,
    /// Each byte is the character of that number, in UTF-8. Pickles of protocol 2 hold bytes so.
    Latin1,
}

impl Extent {
    /// All of a regular file.
    pub(crate) fn of_file(path: &Path) -> Result<Self> {
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        Ok(Self::new(Source::File(path.into()), metadata.len()))
    }

    pub(crate) fn of_memory(bytes: Arc<Vec<u8>>) -> Self {
        let len = bytes.len() as u64;
        Self::new(Source::Memory(Shared(bytes)), len)
    }

    fn new(source: Source, len: u64) -> Self {
        let encoding = Encoding::Raw;
        Self { source, start: 0, stored: len, encoding, skip: 0, len, checksum: None }
    }

    /// `len` of its bytes, which have no checksum of their own.
    pub(crate) fn part(&self, start: u64, len: u64) -> Result<Self> {
        ensure!(
            start.checked_add(len).is_some_and(|end| end <= self.len),
            "the file is cut short: it has {} bytes, and {len} are expected from byte {start}",
            self.len
        );
        let part = Self { len, checksum: None, ..self.clone() };
        Ok(match self.encoding {
            Encoding::Raw => Self { start: self.start + start, stored: len, ..part },
            _ => Self { skip: self.skip + start, ..part },
        })
    }

    /// The `len` bytes that decoding these gives.
    pub(crate) fn decoded(
        self,
        encoding: Encoding,
        len: u64,
        checksum: Option<u32>,
    ) -> Result<Self> {
        Ok(Self { encoding, len, checksum, ..self.seekable()? })
    }

    /// The same bytes, loaded if reaching one would mean decoding all before it.
    pub(crate) fn seekable(&self) -> Result<Self> {
        if self.encoding == Encoding::Raw {
            return Ok(self.clone());
        }
        let mut bytes = allocate(self.len.try_into().unwrap_or(usize::MAX))?;
        self.open(0)?.read_exact(&mut bytes)?;
        Ok(Self::of_memory(bytes.into()))
    }

    /// Reads from `offset` on. Reaching the end verifies the checksum, if there is one.
    pub(crate) fn open(&self, offset: u64) -> Result<Box<dyn Read>> {
        let is_verified = self.checksum.is_some() && offset <= VERIFIED_SKIP_BYTES;
        if self.encoding == Encoding::Raw && !is_verified {
            return self.open_stored(offset);
        }
        let stored = self.open_stored(0)?;
        let plain: Box<dyn Read> = match self.encoding {
            Encoding::Raw => stored,
            Encoding::Deflate => Box::new(DeflateDecoder::new(stored)),
            Encoding::Latin1 => Box::new(Latin1 { text: BufReader::new(stored), high_bits: 0 }),
        };
        let inner = CrcReader::new(plain.take(self.skip + self.len));
        let mut reader = Verified { inner, checksum: self.checksum };
        io::copy(&mut reader.by_ref().take(self.skip + offset), &mut io::sink())?;
        Ok(Box::new(reader))
    }

    fn open_stored(&self, offset: u64) -> Result<Box<dyn Read>> {
        fn from(mut all: impl Read + Seek + 'static, start: u64) -> io::Result<Box<dyn Read>> {
            all.seek(SeekFrom::Start(start))?;
            Ok(Box::new(all))
        }
        let rest = match &self.source {
            Source::File(path) => from(File::open(path)?, self.start + offset)?,
            Source::Memory(bytes) => from(Cursor::new(bytes.clone()), self.start + offset)?,
        };
        Ok(Box::new(rest.take(self.stored.saturating_sub(offset))))
    }

    /// The first bytes, or all if there are no more than `len`.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let mut head = vec![0; self.len.min(len as u64) as usize];
        self.open(0)?.read_exact(&mut head)?;
        Ok(head)
    }
}

struct Latin1<R> {
    text: R,
    /// The upper two bits of a character whose second byte is still to come.
    high_bits: u8,
}

impl<R: BufRead> Read for Latin1<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let text = self.text.fill_buf()?;
            let used = text.len().min(buffer.len() - filled);
            if used == 0 {
                break;
            }
            for &unit in &text[..used] {
                buffer[filled] = match unit {
                    0x00..=0x7f => unit,
                    0x80..=0xbf => self.high_bits | unit & 0x3f,
                    0xc2 | 0xc3 => {
                        self.high_bits = unit << 6;
                        continue;
                    }
                    _ => return Err(io::Error::other("the data is damaged")),
                };
                filled += 1;
            }
            self.text.consume(used);
        }
        Ok(filled)
    }
}

struct Verified {
    inner: CrcReader<io::Take<Box<dyn Read>>>,
    checksum: Option<u32>,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        let at_end = self.inner.get_ref().limit() == 0;
        if at_end && self.checksum.is_some_and(|expected| expected != self.inner.crc().sum()) {
            return Err(io::Error::other("the data does not match its checksum"));
        }
        Ok(read)
    }
}
