mod events;
mod framing;
mod proto;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use firebox_core::{Context, Result};
use serde::{Deserialize, Serialize};

use self::proto::Event;
use super::disk;
use super::file_log::{FileLog, file_logger};
use super::format::{Fingerprint, Format};
use crate::Status;
use crate::entry::Entry;
use crate::logger::unix_time;

/// Writes TensorBoard event files: scalars, histograms, texts, images and hyper-parameters.
///
/// TensorBoard keeps scalars as `f32`. Its hyper-parameter page shows the first call to
/// `log_hyperparams`, beside the run's scalars.
///
/// ```
/// use firebox_loggers::{Histogram, Loggers, Status, TensorBoardLogger};
///
/// # let logs = tempfile::tempdir()?;
/// let loggers = Loggers::from(TensorBoardLogger::new(&logs));
/// loggers.log_histogram(1, "weights", Histogram::new(&[0.1, 0.2, 0.4]))?;
/// loggers.finalize(Status::Success)?;
/// assert!(logs.path().join("firebox_logs/version_0").is_dir());
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct TensorBoardLogger(FileLog<EventFiles>);

file_logger!(TensorBoardLogger, EventFiles, write_status);

/// Writes how the run ended, if it has hyper-parameters: only TensorBoard's page of those shows it.
fn write_status(log: &mut FileLog<EventFiles>, status: Status) -> Result<()> {
    match events::session_end(status) {
        Some(end) if !log.hyperparams.is_empty() => log
            .append_ending(events::fingerprint(&end), |files, turn| files.write(turn.dir, &[end])),
        _ => Ok(()),
    }
}

const PREFIX: &str = "events.out.tfevents.";
const OWNER: &str = ".firebox.";

/// A position in the event files of a folder.
///
/// Rewinding shortens the files, which is right for every reader that starts later. A TensorBoard
/// that is already running learns of it from the start event at the head of the next file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct EventFiles {
    /// The length of each file that firebox wrote.
    lengths: BTreeMap<String, u64>,
    /// One past the highest step in the folder. A lower start event would hide values that stay.
    next_step: i64,
    #[serde(skip)]
    current: Option<String>,
}

impl Format for EventFiles {
    const KIND: &str = "tensorboard";
    const TAKES_MEDIA: bool = true;

    fn extent(&self) -> u64 {
        self.lengths.values().sum()
    }

    fn catch_up(&self, dir: &Path) -> Result<Self> {
        let mut files = Self { next_step: self.next_step, ..Self::default() };
        // Other programs' files count only for the start event of a new file.
        let counts = |name: &String| name.contains(OWNER) || self.current.is_none();
        for name in event_files(dir)?.into_iter().filter(counts) {
            let path = dir.join(&name);
            let length = disk::length(&path)?;
            let known = self.lengths.get(&name).copied().filter(|&known| known <= length);
            let mut new = framing::Reader::new(disk::read(&path, known.unwrap_or(0)..length)?);
            let summaries = new.by_ref().filter(|event| event.summary.is_some());
            files.next_step =
                summaries.map(|e| e.step.saturating_add(1)).fold(files.next_step, i64::max);
            if name.contains(OWNER) {
                disk::truncate(&path, length - new.torn_bytes())?;
                files.lengths.insert(name, length - new.torn_bytes());
            }
        }
        Ok(files.going_on_from(self))
    }

    fn rewind(dir: &Path, target: &Self) -> Result<Self> {
        let mut files = Self { next_step: target.next_step, ..Self::default() };
        for name in event_files(dir)?.into_iter().filter(|name| name.contains(OWNER)) {
            let path = dir.join(&name);
            let kept = target.length_of(&name).min(disk::length(&path)?);
            // Emptied and not removed: the Python reader never gets past a file that vanishes.
            disk::truncate(&path, kept)?;
            files.lengths.insert(name, kept);
        }
        Ok(files.going_on_from(target))
    }

    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()> {
        let events: Vec<Event> = entries.iter().map(events::from_entry).collect::<Result<_>>()?;
        self.write(dir, &events)?;
        let stamped =
            entries.iter().zip(&events).filter(|(e, _)| !matches!(e, Entry::Hyperparams(_)));
        self.next_step =
            stamped.map(|(_, e)| e.step.saturating_add(1)).fold(self.next_step, i64::max);
        Ok(())
    }

    fn fingerprint(entry: &Entry) -> Option<Fingerprint> {
        events::fingerprint(&events::from_entry(entry).ok()?)
    }

    fn fingerprints(&self, dir: &Path, end: Option<&Self>) -> Result<Vec<Fingerprint>> {
        let mut fingerprints = Vec::new();
        for name in event_files(dir)?.into_iter().filter(|name| name.contains(OWNER)) {
            let path = dir.join(&name);
            let end = end.map_or(u64::MAX, |end| end.length_of(&name)).min(disk::length(&path)?);
            let events = framing::Reader::new(disk::read(&path, self.length_of(&name)..end)?);
            fingerprints.extend(events.filter_map(|event| events::fingerprint(&event)));
        }
        Ok(fingerprints)
    }
}

impl EventFiles {
    fn length_of(&self, name: &str) -> u64 {
        self.lengths.get(name).copied().unwrap_or(0)
    }

    /// Keeps to the file that `before` was writing, if that is as it was.
    fn going_on_from(self, before: &Self) -> Self {
        let is_intact = |name: &String| self.length_of(name) == before.length_of(name);
        Self { current: before.current.clone().filter(is_intact), ..self }
    }

    fn write(&mut self, dir: &Path, events: &[Event]) -> Result<()> {
        let mut bytes = Vec::new();
        let (is_new, name) = match self.current.take() {
            Some(name) => (false, name),
            None => {
                events::head(self.next_step).iter().for_each(|e| framing::write(e, &mut bytes));
                (true, next_name(dir)?)
            }
        };
        events.iter().for_each(|event| framing::write(event, &mut bytes));
        let path = dir.join(&name);
        let written = disk::append(&path, &bytes);
        if is_new && written.is_err() {
            // Else each attempt on a full disk would leave another empty file.
            let _ = fs::remove_file(&path);
        }
        self.lengths.insert(name.clone(), written?);
        self.current = Some(name);
        Ok(())
    }
}

fn event_files(dir: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(dir).context(|| format!("cannot list {}", dir.display()))?;
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with(PREFIX)).collect())
}

/// Readers go by name, so a new file must sort last even if the clock has gone back.
fn next_name(dir: &Path) -> Result<String> {
    let names = event_files(dir)?;
    let seconds =
        names.iter().filter_map(|name| name[PREFIX.len()..].split('.').next()?.parse().ok());
    let after_last = seconds.max().map_or(0, |last: u64| last.saturating_add(1));
    let seconds = unix_time().as_secs().max(after_last);
    Ok(format!("{PREFIX}{seconds:010}{OWNER}{}", std::process::id()))
}
