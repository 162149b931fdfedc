mod known_hyperparams;
mod portable;
pub(crate) mod resume;
mod shared;

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use firebox_core::{Result, ensure};
use serde::Serialize;

use self::shared::{Phase, Shared};
use crate::aggregation::PendingStep;
use crate::entry::Entry;
use crate::{
    Aggregation, Failures, Histogram, Hyperparams, Image, Logger, Member, Scalars, Stamp, Status,
};

/// Loggers that get the same records. Clones are handles to the same collection.
///
/// - Logging queues the record, and waits only if a logger is [far](LoggersBuilder::backlog_limit)
///   behind. It fails only for bad input. A logger that fails is a warning at once and an error
///   from [`finalize`](Self::finalize); the others go on.
/// - On any rank but 0, nothing reaches the loggers. The rank is that of the engine whose `Log` has
///   the collection, or else the environment's.
/// - If the last handle is dropped before `finalize`, the run is finalized as failed. Records that
///   follow a `finalize`, such as a test score, leave its status as it was.
/// - It is [`Persist`](firebox_core::Persist): loading takes the logs back to the moment of saving.
/// - With built-in loggers only, it is `Serialize`: the copy appends to the same logs.
///
/// ```
/// use firebox_loggers::{Loggers, MemoryLogger, Status, TracingLogger};
///
/// let loggers = Loggers::builder().with(MemoryLogger::new()).with(TracingLogger::new()).build();
/// loggers.aggregate_metrics(1, [("loss", 0.25)])?;
/// loggers.aggregate_metrics(1, [("loss", 0.75)])?;
/// loggers.finalize(Status::Success)?;
///
/// let losses = loggers[0].with(|memory: &mut MemoryLogger| memory.series("loss"))?;
/// assert_eq!(losses, [(1, 0.5)]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Loggers {
    pub(crate) shared: Arc<Shared>,
}

/// Gathers the members of a [`Loggers`] collection.
#[must_use]
pub struct LoggersBuilder {
    loggers: Vec<Box<dyn Logger>>,
    backlog_limit: usize,
}

impl LoggersBuilder {
    /// Adds a logger.
    pub fn with(self, logger: impl Logger) -> Self {
        self.with_boxed(Box::new(logger))
    }

    /// Adds a logger whose type is chosen at run time.
    pub fn with_boxed(mut self, logger: Box<dyn Logger>) -> Self {
        self.loggers.push(logger);
        self
    }

    /// Roughly how many bytes of records may wait for one logger; 256 MiB by default.
    ///
    /// Past that, logging waits for the logger. If it is away, because its last flush failed or a
    /// call has not returned for a minute, its new records are dropped instead, with a warning and
    /// an error from `finalize`.
    pub fn backlog_limit(mut self, bytes: usize) -> Self {
        self.backlog_limit = bytes;
        self
    }

    /// The collection. Nothing is written until it is used.
    pub fn build(self) -> Loggers {
        let Self { loggers, backlog_limit } = self;
        let member = |(index, logger)| Member::new(index, logger, backlog_limit);
        let members = loggers.into_iter().enumerate().map(member).collect();
        Loggers { shared: Arc::new(Shared::new(members, backlog_limit)) }
    }
}

impl Loggers {
    /// Starts with no loggers.
    pub fn builder() -> LoggersBuilder {
        LoggersBuilder { loggers: Vec::new(), backlog_limit: 256 << 20 }
    }

    /// Logs the fields of a struct or the entries of a map; see [`Hyperparams::new`].
    ///
    /// They do not begin a run, since a checkpoint may yet say which run this is. They wait for the
    /// first record, [`open`](Self::open), `flush` or `finalize`.
    pub fn log_hyperparams(&self, hyperparams: &(impl Serialize + ?Sized)) -> Result<()> {
        self.shared.log_hyperparams(Hyperparams::new(hyperparams)?)
    }

    /// Logs numbers as one row.
    ///
    /// A number called `step` is taken out and, rounded down, replaces `step`. Fails if a name is
    /// empty or the step is not from 0 to `i64::MAX`.
    pub fn log_metrics<K: Into<String>>(
        &self,
        step: u64,
        metrics: impl IntoIterator<Item = (K, f64)>,
    ) -> Result<()> {
        let (at, metrics) = row(step, metrics)?;
        if metrics.is_empty() { Ok(()) } else { self.send(Entry::Metrics(at, metrics)) }
    }

    /// Like [`log_metrics`](Self::log_metrics), but successive calls for one step make one row.
    ///
    /// The row is written when another step is aggregated, by [`end_step`](Self::end_step), or by
    /// `finalize`. Each key is reduced by its [`Aggregation`] over the calls that had it. The
    /// values of a step with only one call are written as they are.
    pub fn aggregate_metrics<K: Into<String>>(
        &self,
        step: u64,
        metrics: impl IntoIterator<Item = (K, f64)>,
    ) -> Result<()> {
        let (at, metrics) = row(step, metrics)?;
        if !metrics.is_empty()
            && let Some(mut state) = self.shared.opened()?
        {
            if state.pending.as_ref().is_some_and(|pending| pending.step() != at.step) {
                self.shared.end_step(&mut state);
            }
            state.pending.get_or_insert_with(|| PendingStep::new(at)).add(metrics);
        }
        Ok(())
    }

    /// Writes the row that is being aggregated, if there is one.
    pub fn end_step(&self) {
        // An unreadable rank is reported by every call that could have begun a row.
        if let Ok(Some(mut state)) = self.shared.on_rank_zero()
            && state.pending.is_some()
        {
            self.shared.open(&mut state);
            self.shared.end_step(&mut state);
        }
    }

    /// Chooses how the values of `key` within a step are reduced.
    pub fn set_aggregation(&self, key: impl Into<String>, aggregation: Aggregation) {
        self.shared.state().rules.by_key.insert(key.into(), aggregation);
    }

    /// Chooses how the values of all other keys are reduced. At first that is the mean.
    pub fn set_default_aggregation(&self, aggregation: Aggregation) {
        self.shared.state().rules.default = aggregation;
    }

    /// Logs a histogram.
    pub fn log_histogram(&self, step: u64, key: &str, histogram: Histogram) -> Result<()> {
        self.send(Entry::Histogram(stamp(step, [key])?, key.into(), histogram))
    }

    /// Logs a text. TensorBoard shows it as Markdown.
    pub fn log_text(&self, step: u64, key: &str, text: impl Into<String>) -> Result<()> {
        self.send(Entry::Text(stamp(step, [key])?, key.into(), text.into()))
    }

    /// Logs an image.
    pub fn log_image(&self, step: u64, key: &str, image: Image) -> Result<()> {
        self.send(Entry::Image(stamp(step, [key])?, key.into(), image))
    }

    /// Begins the run, or goes on with one that was finalized or loaded. Logging does this too.
    ///
    /// Folders are claimed, and loaded logs are rewound. Fails only if the rank is unreadable.
    pub fn open(&self) -> Result<()> {
        self.shared.opened().map(drop)
    }

    /// Waits until every logger has made its records durable. An aggregated row stays open.
    ///
    /// Fails with [`Failures`] if any logger cannot write or has lost records.
    pub fn flush(&self) -> Result<()> {
        let Some(mut state) = self.shared.on_rank_zero()? else { return Ok(()) };
        if state.awaits_opening() {
            self.shared.open(&mut state);
        }
        match state.phase {
            Phase::Open => Failures::check(self.iter().flat_map(Member::flush)),
            _ => Ok(()),
        }
    }

    /// Writes what is left, and tells every logger how the run ended. Later calls do nothing,
    /// unless the run has been opened again.
    ///
    /// Fails with [`Failures`], after all loggers have been told.
    pub fn finalize(&self, status: Status) -> Result<()> {
        self.shared.finalize(status)
    }

    /// The number of loggers.
    pub fn len(&self) -> usize {
        self.shared.members.len()
    }

    /// Whether there are no loggers.
    pub fn is_empty(&self) -> bool {
        self.shared.members.is_empty()
    }

    /// The logger at `index`.
    pub fn get(&self, index: usize) -> Option<&Member> {
        self.shared.members.get(index)
    }

    /// The loggers, in the order in which they were added.
    pub fn iter(&self) -> std::slice::Iter<'_, Member> {
        self.shared.members.iter()
    }

    /// The loggers' names, joined by `_`.
    pub fn name(&self) -> String {
        self.iter().map(Member::name).collect::<Vec<_>>().join("_")
    }

    /// The loggers' known versions, joined by `_`.
    pub fn version(&self) -> String {
        self.iter().filter_map(Member::version).collect::<Vec<_>>().join("_")
    }

    fn send(&self, entry: Entry) -> Result<()> {
        if let Some(_state) = self.shared.opened()? {
            self.shared.send(entry);
        }
        Ok(())
    }
}

fn row<K: Into<String>>(
    mut step: u64,
    metrics: impl IntoIterator<Item = (K, f64)>,
) -> Result<(Stamp, Scalars)> {
    let mut metrics: Scalars =
        metrics.into_iter().map(|(key, value)| (key.into(), value)).collect();
    if let Some(own) = metrics.remove("step") {
        ensure!((0.0..i64::MAX as f64).contains(&own), "the metric `step` is {own}: not a step");
        step = own as u64;
    }
    Ok((stamp(step, metrics.keys().map(String::as_str))?, metrics))
}

fn stamp<'a>(step: u64, keys: impl IntoIterator<Item = &'a str>) -> Result<Stamp> {
    ensure!(i64::try_from(step).is_ok(), "step {step} is above the highest, {}", i64::MAX);
    ensure!(!keys.into_iter().any(str::is_empty), "a value at step {step} has an empty name");
    Ok(Stamp::now(step))
}

impl<L: Logger> From<L> for Loggers {
    fn from(logger: L) -> Self {
        Self::builder().with(logger).build()
    }
}

impl From<LoggersBuilder> for Loggers {
    fn from(builder: LoggersBuilder) -> Self {
        builder.build()
    }
}

impl From<&Self> for Loggers {
    fn from(loggers: &Self) -> Self {
        loggers.clone()
    }
}

impl Index<usize> for Loggers {
    type Output = Member;

    fn index(&self, index: usize) -> &Member {
        &self.shared.members[index]
    }
}

impl<'a> IntoIterator for &'a Loggers {
    type Item = &'a Member;
    type IntoIter = std::slice::Iter<'a, Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Loggers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl fmt::Debug for LoggersBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.loggers.iter().map(|logger| logger.kind())).finish()
    }
}
