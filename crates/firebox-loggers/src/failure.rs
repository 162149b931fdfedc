use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use firebox_core::{Error, Result};

/// Everything that went wrong when a collection was flushed or finalized.
///
/// ```
/// use firebox_loggers::{CsvLogger, Failures, Loggers, MemoryLogger, Status};
///
/// let not_a_folder = tempfile::NamedTempFile::new()?;
/// let loggers =
///     Loggers::builder().with(MemoryLogger::new()).with(CsvLogger::new(&not_a_folder)).build();
/// loggers.log_metrics(1, [("loss", 0.5)])?;
///
/// let error = loggers.finalize(Status::Success).unwrap_err();
/// let failed: Vec<_> = error.find::<Failures>().unwrap().iter().map(|f| f.index()).collect();
/// assert_eq!(failed, [1]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Failures(Vec<Failure>);

/// One thing that went wrong with one logger.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) index: usize,
    pub(crate) kind: &'static str,
    pub(crate) missing: u64,
    pub(crate) error: Arc<Error>,
}

impl Failures {
    pub(crate) fn check(failures: impl IntoIterator<Item = Failure>) -> Result<()> {
        let failures: Vec<_> = failures.into_iter().collect();
        if failures.is_empty() { Ok(()) } else { Err(Error::new(Self(failures))) }
    }

    /// The failures, in the order of the collection.
    pub fn iter(&self) -> impl Iterator<Item = &Failure> {
        self.0.iter()
    }
}

impl Failure {
    /// The logger's position in its collection.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The cause.
    pub fn error(&self) -> &Error {
        &self.error
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "logger {} ({}) ", self.index, self.kind)?;
        match self.missing {
            0 => write!(f, "failed: {}", self.error),
            1 => write!(f, "did not write 1 record: {}", self.error),
            many => write!(f, "did not write {many} records: {}", self.error),
        }
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Failure::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl StdError for Failures {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.first()?.error())
    }
}
