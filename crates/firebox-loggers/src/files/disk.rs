//! File operations that are durable, and name the file when they fail.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use firebox_core::internal::file::{Draft, parent_of, sync_folder};
use firebox_core::{Context, Result};

/// Runs `work` while no other logger writes in `dir`, where the file system can lock a folder.
pub(super) fn locked<T>(dir: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _lock = File::open(dir).and_then(|dir| dir.lock().map(|()| dir));
    work()
}

/// The length of a file, which is 0 if there is none.
pub(super) fn length(path: &Path) -> Result<u64> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        metadata => Ok(metadata.context(|| format!("cannot read {}", path.display()))?.len()),
    }
}

/// Reads some bytes of a file, which need not exist if they are none.
pub(super) fn read(path: &Path, bytes: Range<u64>) -> Result<BufReader<Box<dyn Read>>> {
    if bytes.is_empty() {
        return Ok(BufReader::new(Box::new(io::empty())));
    }
    let opened =
        File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(bytes.start)).and(Ok(file)));
    let file = opened.context(|| format!("cannot read {}", path.display()))?;
    Ok(BufReader::new(Box::new(file.take(bytes.end - bytes.start))))
}

/// Counts the lines after byte `start` that are whole and not blank, for as long as `keep` accepts
/// the count and the offset of their end. Returns the last accepted of both.
pub(super) fn whole_lines(
    path: &Path,
    start: u64,
    keep: impl Fn(u64, u64) -> bool,
) -> Result<(u64, u64)> {
    let mut file = read(path, start..length(path)?)?;
    let mut scan = || -> io::Result<(u64, u64)> {
        let (mut lines, mut offset, mut end, mut line) = (0, start, start, Vec::new());
        loop {
            line.clear();
            offset += file.read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") || !keep(lines + 1, offset) {
                return Ok((lines, end));
            }
            if !line.trim_ascii().is_empty() {
                (lines, end) = (lines + 1, offset);
            }
        }
    };
    scan().context(|| format!("cannot read {}", path.display()))
}

/// Adds `bytes` to a file, and returns its new length.
pub(super) fn append(path: &Path, bytes: &[u8]) -> Result<u64> {
    let append = || -> io::Result<u64> {
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        let before = file.metadata()?.len();
        file.write_all(bytes)?;
        file.sync_data()?;
        if before == 0 {
            sync_folder(parent_of(path))?;
        }
        Ok(before + bytes.len() as u64)
    };
    append().context(|| format!("cannot write {}", path.display()))
}

/// Shortens a file to `kept` bytes, if it is longer.
pub(super) fn truncate(path: &Path, kept: u64) -> Result<()> {
    if length(path)? > kept {
        let cut = OpenOptions::new().write(true).open(path).and_then(|file| file.set_len(kept));
        cut.context(|| format!("cannot shorten {}", path.display()))?;
    }
    Ok(())
}

/// Gives a file new contents, so that a kill leaves either the old or the new. Returns its length.
pub(super) fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<u64> {
    let draft = Draft::write(path.with_added_extension("tmp"), fill);
    let published = draft.and_then(|draft| draft.publish_durably(path));
    published.context(|| format!("cannot write {}", path.display()))?;
    length(path)
}

/// Gives a small file these contents, unless it has them.
pub(super) fn set(path: &Path, text: &str) -> Result<()> {
    if holds(path, text) {
        return Ok(());
    }
    replace(path, |file| Ok(file.write_all(text.as_bytes())?)).map(drop)
}

pub(super) fn holds(path: &Path, text: &str) -> bool {
    length(path).is_ok_and(|length| length == text.len() as u64)
        && fs::read(path).is_ok_and(|found| found == text.as_bytes())
}

pub(super) fn create_folders(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).context(|| format!("cannot create {}", dir.display()))
}
