//! A run of bytes in a file, which may be a compressed member of a zip archive.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use firebox_core::{Context, Result, bail, ensure};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use crate::limits;

/// Skipping more than this just to verify a checksum would cost more than it is worth.
const VERIFIED_SKIP_BYTES: u64 = 1 << 16;

/// Where some bytes lie. It holds no open file, so a folder of any size can be listed.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    path: Arc<Path>,
    start: u64,
    /// The size in the file.
    pub stored: u64,
    /// The size once inflated.
    pub len: u64,
    deflated: bool,
    checksum: Option<u32>,
}

impl Extent {
    /// All of a regular file.
    pub(crate) fn of_file(path: &Path) -> Result<Self> {
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        let len = metadata.len();
        Ok(Self { path: path.into(), start: 0, stored: len, len, deflated: false, checksum: None })
    }

    /// `len` bytes of an uncompressed extent.
    pub(crate) fn part(&self, start: u64, len: u64) -> Result<Self> {
        ensure!(
            start.checked_add(len).is_some_and(|end| end <= self.len),
            "the file is cut short: it has {} bytes, and {len} are expected from byte {start}",
            self.len
        );
        Ok(Self { start: self.start + start, stored: len, len, ..self.clone() })
    }

    /// Reads from `offset` on. Reaching the end verifies the checksum, if there is one.
    pub(crate) fn open(&self, offset: u64) -> Result<Box<dyn Read>> {
        let mut file = File::open(&self.path)?;
        if !self.deflated && (self.checksum.is_none() || offset > VERIFIED_SKIP_BYTES) {
            file.seek(SeekFrom::Start(self.start + offset))?;
            return Ok(Box::new(file.take(self.len.saturating_sub(offset))));
        }
        file.seek(SeekFrom::Start(self.start))?;
        let raw = file.take(self.stored);
        let plain: Box<dyn Read> =
            if self.deflated { Box::new(DeflateDecoder::new(raw)) } else { Box::new(raw) };
        let mut reader =
            Verified { inner: CrcReader::new(plain.take(self.len)), checksum: self.checksum };
        io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
        Ok(Box::new(reader))
    }

    /// The first bytes, or all if there are no more than `len`.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let mut head = vec![0; self.len.min(len as u64) as usize];
        self.open(0)?.read_exact(&mut head)?;
        Ok(head)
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

/// The directory of a zip archive.
pub(super) struct Archive<'a> {
    file: &'a Extent,
    zip: ZipArchive<BufReader<File>>,
}

impl<'a> Archive<'a> {
    pub(super) fn open(file: &'a Extent) -> Result<Self> {
        let zip = ZipArchive::new(BufReader::new(File::open(&file.path)?));
        Ok(Self { file, zip: zip.context(|| "the archive is damaged or cut short")? })
    }

    /// The members' names, in the order in which they were written.
    pub(super) fn names(&self) -> Vec<String> {
        self.zip.file_names().flatten().map(String::from).collect()
    }

    pub(super) fn member(&mut self, name: &str) -> Result<Extent> {
        self.locate(name).context(|| format!("`{}`", limits::excerpt(name)))
    }

    fn locate(&mut self, name: &str) -> Result<Extent> {
        let Some(index) = self.zip.index_for_name(name) else { bail!("the archive lacks it") };
        let member = self.zip.by_index_raw(index).context(|| "its header is damaged")?;
        ensure!(!member.encrypted(), "it is encrypted");
        let deflated = match member.compression() {
            CompressionMethod::Stored => false,
            CompressionMethod::Deflated => true,
            other => bail!("its compression, {other:?}, is not supported"),
        };
        let (stored, len) = (member.compressed_size(), member.size());
        ensure!(deflated || stored == len, "it is stored in {stored} bytes, but claims {len}");
        limits::check_growth(stored, len)?;
        let Some(start) = member.data_start() else { bail!("its data cannot be found") };
        // PyTorch writes a zero when it is told not to compute checksums.
        let checksum = Some(member.crc32()).filter(|&sum| sum != 0);
        Ok(Extent { len, deflated, checksum, ..self.file.part(start, stored)? })
    }
}
