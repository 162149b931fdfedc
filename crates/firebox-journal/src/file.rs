//! `journal.jsonl`: one entry a line.
//!
//! Each line has its own version and checksum, and says nothing of where or when it was written. So
//! damage costs only the lines that it hits, and equal runs give equal files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use firebox_core::{Context, Error, Result, ensure, warning};
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, Key};

pub const NAME: &str = "journal.jsonl";
/// The new name of a journal that a run cannot go on with.
const SET_ASIDE: &str = "journal.previous.jsonl";
const VERSION: u64 = 1;

const SEAL: &str = ",\"crc\":\"";
/// Room for 16,000 ranks.
const MAX_LINE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Line<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

fn encode(entry: &Entry) -> Result<Vec<u8>> {
    let line = Line { version: VERSION, content: entry };
    let mut bytes = serde_json::to_vec(&line).map_err(Error::new)?;
    bytes.pop();
    bytes.extend(ending(&bytes).bytes());
    Ok(bytes)
}

fn ending(sealed: &[u8]) -> String {
    format!("{SEAL}{:08x}\"}}\n", crc32c::crc32c(sealed))
}

/// `None` if the line is damaged.
fn decode<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Option<Line<T>> {
    let (sealed, end) = line.split_at_checked(line.len().checked_sub(ending(b"").len())?)?;
    serde_json::from_slice(line).ok().filter(|_| end == ending(sealed).as_bytes())
}

/// Appends to the journal in a folder whose lock its process holds.
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    file: File,
    last: Option<Key>,
}

impl Writer {
    /// Removes all that was recorded after `iteration`. What a run that starts from 0 finds, or a
    /// journal with no whole line, is moved aside.
    pub fn open(folder: &Path, iteration: u64) -> Result<Self> {
        let path = folder.join(NAME);
        let open = || -> io::Result<Self> {
            let mut writer = Self { path: path.clone(), file: open_to_append(&path)?, last: None };
            if writer.file.metadata()?.len() == 0 {
                return Ok(writer);
            }
            if iteration == 0 || last_line(&mut writer.file, |_| true)?.is_none() {
                fs::rename(&path, folder.join(SET_ASIDE))?;
                writer.file = open_to_append(&path)?;
            }
            writer.rewind(|key| key.iteration <= iteration)?;
            let last = writer.last.map_or(0, |key| key.iteration);
            if last < iteration {
                warning!(
                    "{} is cut or damaged after iteration {last}; it goes on after {iteration}",
                    path.display()
                );
            }
            Ok(writer)
        };
        open().context(|| format!("cannot open {}", path.display()))
    }

    /// Adds `entry`, and first removes any entries that do not come before it.
    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        let mut append = || -> Result<()> {
            if self.last >= Some(entry.key) {
                self.rewind(|key| key < entry.key)?;
            }
            Ok(self.file.write_all(&encode(entry)?)?)
        };
        append().context(|| format!("cannot write {}", self.path.display()))?;
        self.last = Some(entry.key);
        Ok(())
    }

    fn rewind(&mut self, is_kept: impl Fn(Key) -> bool) -> io::Result<()> {
        let (last, end) = last_line(&mut self.file, is_kept)?.unzip();
        self.last = last;
        self.file.set_len(end.unwrap_or(0))
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().create(true).read(true).append(true).open(path)
}

/// The key and the end of the last whole line that `is_wanted`. This reads backwards, so its time does
/// not grow with the run.
fn last_line(file: &mut File, is_wanted: impl Fn(Key) -> bool) -> io::Result<Option<(Key, u64)>> {
    let (mut end, mut window) = (file.metadata()?.len(), 1 << 16);
    while end > 0 {
        let (start, mut bytes) = (end.saturating_sub(window), Vec::new());
        file.seek(SeekFrom::Start(start))?;
        Read::by_ref(file).take(end - start).read_to_end(&mut bytes)?;
        let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
        // The first line may begin before the window.
        let first = if start > 0 { lines.next().map_or(0, <[u8]>::len) } else { 0 };
        for line in lines.rev() {
            if let Some(Line { content: key, .. }) = decode(line).filter(|l| is_wanted(l.content)) {
                return Ok(Some((key, end)));
            }
            end -= line.len() as u64;
        }
        match first == bytes.len() {
            true if window < MAX_LINE && start > 0 => window *= 2,
            true => end = start,
            false => {}
        }
    }
    Ok(None)
}

/// Reads the whole entries of a journal in order, in constant memory. The run may be live.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    lines: BufReader<File>,
    last: Option<Key>,
    number: u64,
    /// The number of the first damaged line so far, and how many there were.
    damage: Option<(u64, u64)>,
}

impl Reader {
    /// `None` if `folder` has no journal.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(NAME);
        let lines = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => BufReader::new(file.context(|| format!("cannot open {}", path.display()))?),
        };
        Ok(Some(Self { path, lines, last: None, number: 0, damage: None }))
    }

    /// Says what is wrong with the lines that have been read, if anything.
    pub fn damage(&self) -> Option<String> {
        let ((first, count), path) = (self.damage?, self.path.display());
        let more =
            if count > 1 { format!(", and {} more lines", count - 1) } else { String::new() };
        Some(format!("{path} is damaged in line {first}{more}"))
    }

    /// The last iteration that has been read, or 0.
    pub fn last_iteration(&self) -> u64 {
        self.last.map_or(0, |key| key.iteration)
    }

    fn read(&mut self) -> Result<Option<Entry>> {
        loop {
            let mut line = Vec::new();
            let length = self.lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)?;
            // A kill or a live run leaves half a line.
            if !line.ends_with(b"\n") && (length as u64) < MAX_LINE {
                return Ok(None);
            }
            self.number += 1;
            match decode::<Entry>(&line) {
                Some(Line { version: VERSION, content }) if self.last < Some(content.key) => {
                    self.last = Some(content.key);
                    return Ok(Some(content));
                }
                _ => {
                    let version = decode::<()>(&line).map_or(VERSION, |line| line.version);
                    ensure!(version <= VERSION, "journal format {version} needs a newer firebox");
                    self.damage.get_or_insert((self.number, 0)).1 += 1;
                }
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        self.read().context(|| format!("cannot read {}", self.path.display())).transpose()
    }
}
