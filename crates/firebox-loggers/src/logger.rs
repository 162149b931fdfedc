use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use firebox_core::{Record, Result};
use serde::{Deserialize, Serialize};

use crate::{Histogram, Hyperparams, Image};

/// One destination for a run's records.
///
/// A [`Loggers`](crate::Loggers) collection makes the calls. It calls only on rank 0, has already
/// aggregated what it passes on, and gives each logger a thread, so a logger may block. A run is
/// [`open`](Self::open), then records and [`flush`](Self::flush)es, then one
/// [`finalize`](Self::finalize).
///
/// An error from a `log_` method means that the record is lost. A logger that can try again later
/// should buffer its records and write them in `flush`.
///
/// ```
/// use firebox_core::Result;
/// use firebox_loggers::{Logger, Loggers, Scalars, Stamp};
///
/// struct LowestLoss(f64);
///
/// impl Logger for LowestLoss {
///     fn log_metrics(&mut self, _: Stamp, metrics: &Scalars) -> Result<()> {
///         self.0 = metrics.get("loss").map_or(self.0, |loss| loss.min(self.0));
///         Ok(())
///     }
/// }
///
/// let loggers = Loggers::from(LowestLoss(f64::INFINITY));
/// loggers.log_metrics(1, [("loss", 0.25)])?;
/// assert_eq!(loggers[0].with(|lowest: &mut LowestLoss| lowest.0)?, 0.25);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[allow(unused_variables, reason = "the defaults ignore arguments whose names the docs show")]
pub trait Logger: Any + Send {
    /// Takes the numbers of one step. None of them is called `step`.
    fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()>;

    /// Takes hyper-parameters. A later call adds to an earlier one, or repeats it after a resume.
    fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        Ok(())
    }

    /// Takes a histogram. Ignored by default.
    fn log_histogram(&mut self, at: Stamp, key: &str, histogram: &Histogram) -> Result<()> {
        Ok(())
    }

    /// Takes a text. Ignored by default.
    fn log_text(&mut self, at: Stamp, key: &str, text: &str) -> Result<()> {
        Ok(())
    }

    /// Takes an image. Ignored by default.
    fn log_image(&mut self, at: Stamp, key: &str, image: &Image) -> Result<()> {
        Ok(())
    }

    /// What this logger is called in messages and checkpoints. The default is the type's name.
    fn kind(&self) -> &'static str {
        let name = std::any::type_name::<Self>();
        let path = name.split('<').next().unwrap_or(name);
        path.rsplit("::").next().unwrap_or(path)
    }

    /// The name of the experiment. The default is the [`kind`](Self::kind).
    fn name(&self) -> String {
        self.kind().into()
    }

    /// Which run of the experiment this is, once that is known.
    fn version(&self) -> Option<String> {
        None
    }

    /// The folder under which this logger writes, if it writes local files.
    fn save_dir(&self) -> Option<PathBuf> {
        None
    }

    /// Begins a run, or goes on with one that was finalized or loaded.
    ///
    /// The training thread waits for this, so it should not talk to a server.
    fn open(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes all records so far durable. It is called about once a second while records arrive,
    /// and again after it has failed.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends the run. It follows a `flush`, even one that failed.
    fn finalize(&mut self, status: Status) -> Result<()> {
        Ok(())
    }

    /// Where the log stands, for a logger that can go back there. It is called after `open` and
    /// after each successful `flush`. The result goes into checkpoints, so it must hold no secret.
    ///
    /// A logger that gives one may get its records in bursts, just before each `flush`.
    fn save(&self) -> Result<Option<Record>> {
        Ok(None)
    }

    /// Takes on what [`save`](Self::save) gave, and changes nothing outside the logger.
    ///
    /// The next `open` drops whatever was written after that point. The collection then repeats
    /// the records that lie between that point and the checkpoint.
    ///
    /// It is not called in a fork, which must leave the original's log alone.
    fn load(&mut self, record: &Record) -> Result<()> {
        Ok(())
    }
}

/// Numbers by name.
pub type Scalars = BTreeMap<String, f64>;

/// When a record was logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stamp {
    /// The position in the run, at most `i64::MAX`.
    pub step: u64,
    /// The time since the Unix epoch. A record that is repeated after a resume keeps its time.
    pub time: Duration,
}

impl Stamp {
    /// The given step, at the present time.
    pub fn now(step: u64) -> Self {
        Self { step, time: unix_time() }
    }
}

pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It reached its limit, or was stopped on purpose for good.
    Success,
    /// It ended with an error or a panic.
    Failed,
    /// It was stopped, and may go on later.
    Interrupted,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        })
    }
}
