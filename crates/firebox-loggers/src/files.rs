//! What the loggers that write files have in common: the folder, the buffer and the rewinding.

mod csv;
mod disk;
mod folder;
mod json_lines;
mod tensorboard;
mod yaml;

use std::path::Path;

use firebox_core::{Context, Record, Result, warning};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::csv::CsvLogger;
use self::folder::Claim;
pub use self::folder::{RunFolder, Version};
pub use self::json_lines::JsonLinesLogger;
pub use self::tensorboard::TensorBoardLogger;
use crate::Hyperparams;
use crate::entry::Entry;

/// A layout of files in a run's folder. A value of it says how far they have been written, and
/// the default is their beginning.
trait Format: Clone + Default + Serialize + DeserializeOwned {
    const KIND: &str;

    /// Whether histograms, texts and images have a place.
    const TAKES_MEDIA: bool = false;

    /// Removes everything after `target`, and a torn last record, and says what is left.
    fn cut(dir: &Path, target: Option<&Self>) -> Result<Self>;

    /// The size of the log, in any unit.
    fn extent(&self) -> u64;

    /// Makes `entries` durable. After a failure, the files are `cut` before the next attempt.
    fn append(&mut self, dir: &Path, entries: &[Entry]) -> Result<()>;

    /// Replaces the file of hyper-parameters, if the layout has one.
    fn write_hyperparams(_dir: &Path, _hyperparams: &Hyperparams) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "F: Format")]
struct FileLog<F> {
    folder: RunFolder,
    hyperparams: Hyperparams,
    /// The folder that `position` is about, once there is one.
    #[serde(skip)]
    claim: Option<Claim>,
    #[serde(skip)]
    position: F,
    #[serde(skip)]
    is_open: bool,
    /// Whether the files end at `position`.
    #[serde(skip)]
    is_aligned: bool,
    #[serde(skip)]
    buffer: Vec<Entry>,
}

impl<F: Format> FileLog<F> {
    fn new(folder: RunFolder) -> Self {
        Self {
            folder,
            hyperparams: Hyperparams::default(),
            claim: None,
            position: F::default(),
            is_open: false,
            is_aligned: false,
            buffer: Vec::new(),
        }
    }

    fn log_media(&mut self, entry: impl FnOnce() -> Entry) -> Result<()> {
        self.buffer.extend(F::TAKES_MEDIA.then(entry));
        Ok(())
    }

    fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        let before = self.hyperparams.clone();
        self.hyperparams.merge(hyperparams);
        if self.hyperparams != before {
            self.buffer.push(Entry::Hyperparams(self.hyperparams.clone()));
        }
        Ok(())
    }

    /// Claims the folder and makes the files end where writing is to go on.
    fn align(&mut self) -> Result<()> {
        if self.is_aligned {
            return Ok(());
        }
        let claim = self.folder.claim()?;
        let dir = self.folder.path_of(&claim);
        let is_own = self.claim.as_ref() == Some(&claim);
        let target = is_own.then_some(&self.position);
        let position = disk::locked(&dir, || {
            let position = F::cut(&dir, target)?;
            target.map_or(Ok(()), |_| F::write_hyperparams(&dir, &self.hyperparams))?;
            Ok(position)
        });
        let position = position.context(|| format!("cannot open the logs in {}", dir.display()))?;

        if self.claim.is_some() && (!is_own || position.extent() < self.position.extent()) {
            warning!(
                "the {} log of the saved run is missing or incomplete; going on in {}",
                F::KIND,
                dir.display()
            );
            if !self.hyperparams.is_empty() {
                self.buffer.push(Entry::Hyperparams(self.hyperparams.clone()));
            }
        }
        (self.claim, self.position, self.is_aligned) = (Some(claim), position, true);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.is_open || !self.buffer.is_empty() {
            self.align()?;
        }
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.write(|log, position, dir| {
            if log.buffer.iter().any(|entry| matches!(entry, Entry::Hyperparams(_))) {
                F::write_hyperparams(dir, &log.hyperparams)?;
            }
            position.append(dir, &log.buffer)
        })?;
        self.buffer.clear();
        Ok(())
    }

    /// Moves the position only if `write` succeeds.
    fn write(&mut self, write: impl FnOnce(&Self, &mut F, &Path) -> Result<()>) -> Result<()> {
        let Some(claim) = &self.claim else { return Ok(()) };
        let (dir, mut position) = (self.folder.path_of(claim), self.position.clone());
        self.is_aligned = false;
        disk::locked(&dir, || write(self, &mut position, &dir))?;
        (self.position, self.is_aligned) = (position, true);
        Ok(())
    }

    fn save(&self) -> Result<Option<Record>> {
        let record = Record::new().with("claim", &self.claim)?.with("position", &self.position)?;
        record.with("hyperparams", &self.hyperparams).map(Some)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        *self = Self {
            hyperparams: record.get("hyperparams")?,
            claim: record.get("claim")?,
            position: record.get("position")?,
            ..Self::new(self.folder.clone())
        };
        self.claim.iter().try_for_each(|claim| self.folder.adopt(claim))
    }
}

/// Gives a newtype of [`FileLog`] its constructor and its [`Logger`](crate::Logger) methods.
macro_rules! file_logger {
    ($logger:ident, $format:ty $(, $($more:tt)+)?) => {
        const _: () = {
            use std::path::PathBuf;

            use firebox_core::{Record, Result};
            use $crate::entry::Entry;
            use $crate::files::{FileLog, Format};
            use $crate::{Histogram, Hyperparams, Image, Logger, RunFolder, Scalars, Stamp};

            impl $logger {
                /// A logger that writes to a [`RunFolder`], or to a new version under a path.
                pub fn new(folder: impl Into<RunFolder>) -> Self {
                    Self(FileLog::new(folder.into()))
                }

                /// Where it writes.
                pub fn folder(&self) -> &RunFolder {
                    &self.0.folder
                }
            }

            impl Logger for $logger {
                fn kind(&self) -> &'static str {
                    <$format>::KIND
                }

                fn name(&self) -> String {
                    self.0.folder.name().into()
                }

                fn version(&self) -> Option<String> {
                    self.0.folder.version().map(|version| version.to_string())
                }

                fn save_dir(&self) -> Option<PathBuf> {
                    Some(self.0.folder.save_dir().into())
                }

                fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()> {
                    self.0.buffer.push(Entry::Metrics(at, metrics.clone()));
                    Ok(())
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
                    self.0.is_open = true;
                    self.0.align()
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

                $($($more)+)?
            }
        };
    };
}
use file_logger;
