//! File operations that are durable, and name the file when they fail.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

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

/// Reads the first `length` bytes of a file, which need not exist if that is 0.
pub(super) fn read(path: &Path, length: u64) -> Result<BufReader<Box<dyn Read>>> {
    if length == 0 {
        return Ok(BufReader::new(Box::new(io::empty())));
    }
    let file = File::open(path).context(|| format!("cannot read {}", path.display()))?;
    Ok(BufReader::new(Box::new(file.take(length))))
}

/// Counts the lines after byte `start` that are whole and not blank, for as long as `keep` accepts
/// the count and the offset of their end. Returns the last accepted of both.
pub(super) fn whole_lines(
    path: &Path,
    start: u64,
    keep: impl Fn(u64, u64) -> bool,
) -> Result<(u64, u64)> {
    let mut file = read(path, length(path)?)?;
    let mut scan = || -> io::Result<(u64, u64)> {
        let mut offset = io::copy(&mut file.by_ref().take(start), &mut io::sink())?;
        let (mut lines, mut end, mut line) = (0, offset, Vec::new());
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
            sync_parent(path);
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
    let draft = path.with_added_extension("tmp");
    let replace = || -> Result<u64> {
        let mut writer = BufWriter::new(File::create(&draft)?);
        fill(&mut writer)?;
        writer.flush()?;
        writer.get_ref().sync_data()?;
        drop(writer);
        fs::rename(&draft, path)?;
        sync_parent(path);
        length(path)
    };
    let replaced = replace().inspect_err(|_| drop(fs::remove_file(&draft)));
    replaced.context(|| format!("cannot write {}", path.display()))
}

/// Gives a small file new contents, or with `None` removes it.
pub(super) fn set(path: &Path, contents: Option<String>) -> Result<()> {
    match contents {
        Some(text) => replace(path, |file| Ok(file.write_all(text.as_bytes())?)).map(drop),
        None if length(path)? == 0 => Ok(()),
        None => fs::remove_file(path).context(|| format!("cannot remove {}", path.display())),
    }
}

/// Makes a new name durable. Not every platform can open a folder, so this may do nothing.
pub(super) fn sync_parent(path: &Path) {
    let _ = path.parent().map(|dir| File::open(dir).and_then(|dir| dir.sync_all()));
}
