mod events;
mod proto;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use firebox_core::{Context, Result};
use serde::{Deserialize, Serialize};

use self::proto::Event;
use super::{FileLog, Format, disk, file_logger};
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

file_logger!(
    TensorBoardLogger,
    EventFiles,
    fn finalize(&mut self, status: Status) -> Result<()> {
        match events::session_end(status) {
            Some(end) if self.0.is_aligned && !self.0.hyperparams.is_empty() => {
                self.0.write(|_, files, dir| files.write(dir, &[end]))
            }
            _ => Ok(()),
        }
    }
);

const PREFIX: &str = "events.out.tfevents.";
const OWNER: &str = ".firebox.";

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

    fn cut(dir: &Path, target: Option<&Self>) -> Result<Self> {
        let mut files = Self { next_step: target.map_or(0, |t| t.next_step), ..Self::default() };
        for name in event_files(dir)? {
            let (path, is_own) = (dir.join(&name), name.contains(OWNER));
            let length = disk::length(&path)?;
            let kept = match target {
                Some(target) => target.lengths.get(&name).map_or(0, |&saved| saved.min(length)),
                None => {
                    let next_step = events::next_step(disk::read(&path, length)?);
                    files.next_step = files.next_step.max(next_step);
                    length
                }
            };
            if is_own {
                // Emptied and not removed: the Python reader never gets past a file that vanishes.
                disk::truncate(&path, kept)?;
                files.lengths.insert(name, kept);
            }
        }
        // After a failed write, the file that it was meant for is still good.
        files.current = target.and_then(|target| target.current.clone());
        files.current.take_if(|name| files.lengths.get(name).is_none_or(|&kept| kept == 0));
        Ok(files)
    }

    fn extent(&self) -> u64 {
        self.lengths.values().sum()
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
}

impl EventFiles {
    fn write(&mut self, dir: &Path, events: &[Event]) -> Result<()> {
        let mut bytes = Vec::new();
        let (is_new, name) = match self.current.take() {
            Some(name) => (false, name),
            None => {
                events::head(self.next_step).iter().for_each(|e| events::frame(e, &mut bytes));
                (true, next_name(dir)?)
            }
        };
        events.iter().for_each(|event| events::frame(event, &mut bytes));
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
