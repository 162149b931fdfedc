use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use firebox_core::{Result, bail};
use flate2::bufread::MultiGzDecoder;

/// Small, since a stream keeps many files open.
const BUFFER: usize = 16 << 10;

enum Compression {
    Gzip,
    Zstd,
    Unsupported,
}

impl Compression {
    /// The first bytes decide, since tools that download a file often unpack it and keep its name.
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // A frame, or the skippable one that `pzstd` puts first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..]
            | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
            | [b'P', b'K', 3, 4, ..] => Some(Self::Unsupported),
            _ => None,
        }
    }
}

/// The content of a plain, gzip or zstd file. The caller names the file in an error.
pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    let mut file = BufReader::with_capacity(BUFFER, File::open(path)?);
    Ok(match Compression::of(file.fill_buf()?) {
        None => Box::new(file),
        Some(Compression::Gzip) => {
            Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(file)))
        }
        Some(Compression::Zstd) => zstd(file)?,
        Some(Compression::Unsupported) => {
            bail!("it is packed by xz, bzip2 or zip; unpack it, or use gzip or zstd")
        }
    })
}

/// Whether the content that [`open`] gives is other than the file's bytes.
pub(crate) fn is_compressed(path: &Path) -> Result<bool> {
    Ok(Compression::of(BufReader::new(File::open(path)?).fill_buf()?).is_some())
}

#[cfg(feature = "zstd")]
fn zstd(file: BufReader<File>) -> Result<Box<dyn BufRead + Send>> {
    let mut decoder = zstd::Decoder::with_buffer(file)?;
    // Large corpora are often packed with `--long=31`.
    decoder.window_log_max(if usize::BITS == 64 { 31 } else { 30 })?;
    Ok(Box::new(BufReader::with_capacity(BUFFER, decoder)))
}

#[cfg(not(feature = "zstd"))]
fn zstd(_: BufReader<File>) -> Result<Box<dyn BufRead + Send>> {
    bail!("reading zstd needs firebox's feature `zstd`")
}

/// The extension in lower case, looking past that of a compression: `jsonl` for `a.JSONL.gz`.
/// It is empty if there is none.
pub(crate) fn extension(path: &Path) -> String {
    let last = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match last(path).as_str() {
        "gz" | "gzip" | "zst" | "zstd" => last(path.file_stem().unwrap_or_default().as_ref()),
        other => other.into(),
    }
}
