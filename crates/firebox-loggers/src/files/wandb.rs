mod framing;
mod records;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firebox_core::Result;
use firebox_core::internal::run::unique_id;
use prost::Message;
use serde::{Deserialize, Serialize};

use self::framing::HEADER;
use self::records::Record;
use super::disk;
use super::file_log::{FileLog, file_logger};
use super::format::{Fingerprint, Format};
use crate::entry::Entry;
use crate::logger::unix_time;
use crate::{Scalars, Status};

/// Writes rows and hyper-parameters as an offline run of Weights & Biases, for `wandb sync` to upload.
///
/// The run is `wandb/offline-run-<time>-<id>` in the logger's folder. Its project is the value of
/// `WANDB_PROJECT`, or else `firebox`. The logger itself uses no network.
///
/// ```
/// use firebox_loggers::{Loggers, RunFolder, Status, WandbLogger};
///
/// # let run = tempfile::tempdir()?;
/// let loggers = Loggers::from(WandbLogger::new(RunFolder::exact(&run)));
/// loggers.log_metrics(1, [("loss", 0.5)])?;
/// loggers.finalize(Status::Success)?;
/// assert_eq!(run.path().join("wandb").read_dir()?.count(), 1);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct WandbLogger(FileLog<OfflineRun>);

file_logger!(WandbLogger, OfflineRun, write_exit);

/// Writes the exit record, unless the run was interrupted and may go on.
fn write_exit(log: &mut FileLog<OfflineRun>, status: Status) -> Result<()> {
    if status == Status::Interrupted {
        return Ok(());
    }
    let exit = Record::exit((status == Status::Failed).into());
    log.append_ending(exit.fingerprint(), |run, turn| run.write(turn.dir, [exit]))
}

const FOLDER: &str = "wandb";
const PREFIX: &str = "offline-run-";
/// Begins the id of each run that firebox writes, so that W&B's own are left alone.
const OWNER: &str = "fbx";

/// A position in the `.wandb` file of firebox's offline run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct OfflineRun {
    /// The name of the run's folder, once there is one.
    name: Option<String>,
    /// The file's length without a final exit record. Readers stop at that, so later records replace it.
    length: u64,
}

impl Format for OfflineRun {
    const KIND: &str = "wandb";

    fn extent(&self) -> u64 {
        self.length
    }

    fn catch_up(&self, dir: &Path) -> Result<Self> {
        let Some((name, path)) = find(dir) else { return Ok(Self::default()) };
        let is_known = self.name.as_ref() == Some(&name) && self.length <= disk::length(&path)?;
        let start = if is_known { self.length } else { 0 };
        let (mut length, mut end) = (start, start);
        for (record, record_end) in records(&path, start, u64::MAX)? {
            (length, end) = (if record.is_exit() { length } else { record_end }, record_end);
        }
        disk::truncate(&path, end)?;
        Ok(Self { name: Some(name), length })
    }

    fn rewind(dir: &Path, target: &Self) -> Result<Self> {
        find(dir).map_or(Ok(()), |(_, path)| disk::truncate(&path, target.length))?;
        target.catch_up(dir)
    }

    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()> {
        let mut latest = None;
        for entry in entries {
            if let Entry::Metrics(at, metrics) = entry {
                let (_, mut all): (_, Scalars) = latest.unwrap_or((*at, Scalars::new()));
                all.extend(metrics.clone());
                latest = Some((*at, all));
            }
        }
        let summary = latest.map(|(at, all)| Record::summary(at, &all));
        self.write(dir, entries.iter().filter_map(record).chain(summary))
    }

    fn fingerprint(entry: &Entry) -> Option<Fingerprint> {
        record(entry)?.fingerprint()
    }

    fn fingerprints(&self, dir: &Path, end: Option<&Self>) -> Result<Vec<Fingerprint>> {
        let Some((_, path)) = find(dir) else { return Ok(Vec::new()) };
        let records = records(&path, self.length, end.map_or(u64::MAX, Self::extent))?;
        Ok(records.filter_map(|(record, _)| record.fingerprint()).collect())
    }
}

impl OfflineRun {
    fn write(&mut self, dir: &Path, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let name = self.name.get_or_insert_with(new_name);
        let (path, start, mut bytes) = (file_of(dir, name), self.length, Vec::new());
        if start == 0 {
            disk::create_folders(&dir.join(FOLDER).join(&*name))?;
            let project = std::env::var("WANDB_PROJECT").unwrap_or_else(|_| "firebox".into());
            bytes.extend(HEADER);
            framing::write(
                &Record::run(id_of(name), project, unix_time()).encode_to_vec(),
                0,
                &mut bytes,
            );
        }
        let mut length = start + bytes.len() as u64;
        for record in records {
            framing::write(&record.encode_to_vec(), start, &mut bytes);
            length = if record.is_exit() { length } else { start + bytes.len() as u64 };
        }
        disk::truncate(&path, start)?;
        disk::append(&path, &bytes)?;
        self.length = length;
        Ok(())
    }
}

fn record(entry: &Entry) -> Option<Record> {
    match entry {
        Entry::Metrics(at, metrics) => Some(Record::history(*at, metrics)),
        Entry::Hyperparams(hyperparams) => Some(Record::config(hyperparams)),
        _ => None,
    }
}

/// The whole records between two offsets, each with its end.
fn records(
    path: &Path,
    start: u64,
    end: u64,
) -> Result<impl Iterator<Item = (Record, u64)> + use<>> {
    let start = start.max(HEADER.len() as u64);
    let records = framing::read(disk::read(path, start..end.min(disk::length(path)?))?, start);
    Ok(records.map(|(bytes, end)| (Record::decode(&*bytes).unwrap_or_default(), end)))
}

/// The name of firebox's run in `dir`, and its file.
fn find(dir: &Path) -> Option<(String, PathBuf)> {
    let names =
        dir.join(FOLDER).read_dir().ok()?.flatten().flat_map(|it| it.file_name().into_string());
    let name =
        names.filter(|name| name.starts_with(PREFIX) && id_of(name).starts_with(OWNER)).max()?;
    Some((name.clone(), file_of(dir, &name)))
}

fn new_name() -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + unix_time()).to_string();
    let time = time.replace(['-', ':', 'Z'], "").replace('T', "_");
    format!("{PREFIX}{time}-{OWNER}{}", &unique_id()[..12])
}

fn id_of(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}

fn file_of(dir: &Path, name: &str) -> PathBuf {
    dir.join(FOLDER).join(name).join(format!("run-{}.wandb", id_of(name)))
}
