//! The directory of a zip archive.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use firebox_core::{Context, Result, bail, ensure};
use zip::read::{ArchiveOffset, Config};
use zip::{CompressionMethod, ZipArchive};

use super::format::ZIP_MAGIC;
use crate::extent::{Encoding, Extent};
use crate::limits;

/// How far to look for a second archive. Any directory within the limit on paths is shorter.
const SEARCHED_BYTES: usize = 64 << 20;

pub(super) struct Archive {
    file: Extent,
    zip: ZipArchive<BufReader<File>>,
}

impl Archive {
    pub(super) fn open(path: &Path, file: &Extent) -> Result<Self> {
        // If the `zip` crate guesses where the archive begins, names of certain lengths mislead it.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let zip = ZipArchive::with_config(config, BufReader::new(File::open(path)?));
        let zip = zip.context(|| "the archive is damaged or cut short")?;

        // Saving twice to one open file gives two archives, of which only one would be read.
        let start = zip.central_directory_start();
        let tail = file.part(start, file.len.saturating_sub(start))?.head(SEARCHED_BYTES)?;
        let has_more = tail.windows(ZIP_MAGIC.len()).any(|bytes| bytes == ZIP_MAGIC);
        ensure!(!has_more, "another archive follows the first; save each to a file of its own");
        Ok(Self { file: file.clone(), zip })
    }

    /// The members' names in the order in which they were written. They need not be UTF-8.
    pub(super) fn names(&self) -> Vec<Vec<u8>> {
        self.zip.file_names_raw().map(Vec::from).collect()
    }

    pub(super) fn has(&self, name: &[u8]) -> bool {
        self.zip.index_for_name_raw(name).is_some()
    }

    pub(super) fn member(&mut self, name: &[u8]) -> Result<Extent> {
        let doing = || format!("`{}`", limits::excerpt(&String::from_utf8_lossy(name)));
        self.locate(name).context(doing)
    }

    fn locate(&mut self, name: &[u8]) -> Result<Extent> {
        let Some(index) = self.zip.index_for_name_raw(name) else { bail!("the archive lacks it") };
        let member = self.zip.by_index_raw(index).context(|| "its header is damaged")?;
        ensure!(!member.encrypted(), "it is encrypted");
        let (stored, len) = (member.compressed_size(), member.size());
        let encoding = match member.compression() {
            CompressionMethod::Stored if stored == len => Encoding::Raw,
            CompressionMethod::Stored => bail!("it is stored in {stored} bytes, but claims {len}"),
            CompressionMethod::Deflated => Encoding::Deflate,
            other => bail!("its compression, {other:?}, is not supported"),
        };
        limits::check_growth(stored, len)?;
        let Some(start) = member.data_start() else { bail!("its data cannot be found") };
        // PyTorch writes a zero when it is told not to compute checksums.
        let checksum = Some(member.crc32()).filter(|&sum| sum != 0);
        self.file.part(start, stored)?.decoded(encoding, len, checksum)
    }
}
