//! What the loggers that write files have in common: the buffer and the hyper-parameters.
//!
//! Records wait in the buffer until a flush. That first drops those which a resumed run had already
//! written, and then appends the rest in one turn of the [`Writer`]. A failed flush keeps the buffer.

use firebox_core::{Record, Result, warning};
use serde::{Deserialize, Serialize};

use super::disk;
use super::folder::RunFolder;
use super::format::{Fingerprint, Format};
use super::writer::{Turn, Writer};
use crate::Hyperparams;
use crate::entry::Entry;

#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "F: Format")]
pub(super) struct FileLog<F> {
    #[serde(rename = "folder")]
    pub(super) writer: Writer<F>,
    pub(super) hyperparams: Hyperparams,
    #[serde(skip)]
    has_new_hyperparams: bool,
    #[serde(skip)]
    is_open: bool,
    #[serde(skip)]
    buffer: Vec<Entry>,
}

impl<F: Format> FileLog<F> {
    pub(super) fn new(folder: RunFolder) -> Self {
        Self {
            writer: Writer::new(folder),
            hyperparams: Hyperparams::default(),
            has_new_hyperparams: false,
            is_open: false,
            buffer: Vec::new(),
        }
    }

    pub(super) fn log(&mut self, entry: Entry) -> Result<()> {
        self.buffer.push(entry);
        Ok(())
    }

    pub(super) fn log_media(&mut self, entry: impl FnOnce() -> Entry) -> Result<()> {
        self.buffer.extend(F::TAKES_MEDIA.then(entry));
        Ok(())
    }

    pub(super) fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        let before = self.hyperparams.clone();
        self.hyperparams.merge(hyperparams);
        if self.hyperparams != before {
            self.has_new_hyperparams = true;
            self.buffer.push(Entry::Hyperparams(self.hyperparams.clone()));
        }
        Ok(())
    }

    pub(super) fn open(&mut self) -> Result<()> {
        self.is_open = true;
        self.writer.resume()?;
        self.writer.open()
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if !self.is_open && self.buffer.is_empty() {
            return Ok(());
        }
        if self.writer.is_unopened() {
            self.open()?;
        }
        let Self { writer, hyperparams, has_new_hyperparams, buffer, .. } = self;
        buffer.retain(|entry| !writer.take_written(|| F::fingerprint(entry)));
        let are_new = *has_new_hyperparams;
        if writer.is_behind() && buffer.iter().all(|entry| F::fingerprint(entry).is_none()) {
            if are_new {
                let are_wanted = !writer.run.is_over;
                writer
                    .write_beside(|turn| write_hyperparams::<F>(turn, hyperparams, are_wanted))?;
            }
        } else if !writer.is_detached() && (are_new || !buffer.is_empty()) {
            writer.append(|position, turn| {
                write_hyperparams::<F>(turn, hyperparams, are_new)?;
                if turn.has_lost_start && !hyperparams.is_empty() {
                    position.append(turn.dir, &[Entry::Hyperparams(hyperparams.clone())])?;
                }
                if buffer.is_empty() { Ok(()) } else { position.append(turn.dir, buffer) }
            })?;
        }
        buffer.clear();
        *has_new_hyperparams = false;
        Ok(())
    }

    /// Adds the record that ends a run, unless the log has it or could not be written.
    pub(super) fn append_ending(
        &mut self,
        fingerprint: Option<Fingerprint>,
        write: impl FnOnce(&mut F, &Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        let has_log = !self.writer.is_unopened() && !self.writer.is_detached();
        if has_log && self.buffer.is_empty() && !self.writer.take_written(|| fingerprint) {
            self.writer.append(write)?;
        }
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.is_open = false;
        self.writer.close();
    }

    pub(super) fn save(&self) -> Result<Option<Record>> {
        self.writer.save()?.with("hyperparams", &self.hyperparams).map(Some)
    }

    pub(super) fn load(&mut self, record: &Record) -> Result<()> {
        self.hyperparams = record.get("hyperparams")?;
        self.writer.load(record, std::mem::take(&mut self.is_open))?;
        // The file may have some from after the checkpoint.
        self.has_new_hyperparams = !self.hyperparams.is_empty();
        self.buffer.clear();
        Ok(())
    }
}

/// Writes the file if it is missing, or if the hyper-parameters `are_new` and it is this run's.
fn write_hyperparams<F: Format>(
    turn: &Turn<'_>,
    hyperparams: &Hyperparams,
    are_new: bool,
) -> Result<()> {
    let Some(file) = F::HYPERPARAMS.filter(|_| !hyperparams.is_empty()) else { return Ok(()) };
    let path = turn.dir.join(file.name);
    let is_missing = !path.exists();
    if !is_missing && !are_new {
        return Ok(());
    }
    let text = (file.text)(hyperparams)?;
    if is_missing || turn.owns_hyperparams {
        return disk::set(&path, &text);
    }
    if !disk::holds(&path, &text) {
        warning!("{} is another run's, and keeps that run's hyper-parameters", path.display());
    }
    Ok(())
}

/// Gives a newtype of [`FileLog`] its constructor and its [`Logger`](crate::Logger) methods.
/// `$end` writes how a run has ended, for a format that records that.
macro_rules! file_logger {
    ($logger:ident, $format:ty) => {
        file_logger!($logger, $format, |_, _| Ok(()));
    };
    ($logger:ident, $format:ty, $end:expr) => {
        const _: () = {
            use std::path::PathBuf;

            use firebox_core::{Record, Result};
            use $crate::entry::Entry;
            use $crate::files::file_log::FileLog;
            use $crate::files::format::Format;
            use $crate::run_context::RunContext;
            use $crate::{
                Histogram, Hyperparams, Image, Logger, RunFolder, Scalars, Stamp, Status,
            };

            impl $logger {
                /// A logger that writes to a [`RunFolder`], or to a new version under a path.
                pub fn new(folder: impl Into<RunFolder>) -> Self {
                    Self(FileLog::new(folder.into()))
                }

                /// Where it writes.
                pub fn folder(&self) -> &RunFolder {
                    &self.0.writer.folder
                }

                pub(crate) fn run_context(&mut self) -> &mut RunContext {
                    &mut self.0.writer.run
                }
            }

            impl Logger for $logger {
                fn kind(&self) -> &'static str {
                    <$format>::KIND
                }

                fn name(&self) -> String {
                    self.0.writer.folder.name().into()
                }

                fn version(&self) -> Option<String> {
                    self.0.writer.folder.version().map(|version| version.to_string())
                }

                fn save_dir(&self) -> Option<PathBuf> {
                    Some(self.0.writer.folder.save_dir().into())
                }

                fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()> {
                    self.0.log(Entry::Metrics(at, metrics.clone()))
                }

                fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
                    self.0.log_hyperparams(hyperparams)
                }

                fn log_histogram(&mut self, at: Stamp, key: &str, value: &Histogram) -> Result<()> {
                    self.0.log_media(|| Entry::Histogram(at, key.into(), value.clone()))
                }

                fn log_text(&mut self, at: Stamp, key: &str, text: &str) -> Result<()> {
                    self.0.log_media(|| Entry::Text(at, key.into(), text.into()))
                }

                fn log_image(&mut self, at: Stamp, key: &str, image: &Image) -> Result<()> {
                    self.0.log_media(|| Entry::Image(at, key.into(), image.clone()))
                }

                fn open(&mut self) -> Result<()> {
                    self.0.open()
                }

                fn flush(&mut self) -> Result<()> {
                    self.0.flush()
                }

                fn save(&self) -> Result<Option<Record>> {
                    self.0.save()
                }

                fn load(&mut self, record: &Record) -> Result<()> {
                    self.0.load(record)
                }

                fn finalize(&mut self, status: Status) -> Result<()> {
                    let end: fn(&mut FileLog<$format>, Status) -> Result<()> = $end;
                    let ended = end(&mut self.0, status);
                    self.0.close();
                    ended
                }
            }
        };
    };
}
pub(super) use file_logger;
