mod portable;
mod resume;

use std::fmt;
use std::ops::Index;
use std::sync::{Arc, Mutex, MutexGuard};

use firebox_core::{Result, ensure, warning};
use firebox_dist::World;
use serde::Serialize;

use crate::aggregation::{PendingStep, Rules};
use crate::entry::Entry;
use crate::{
    Aggregation, Failures, Histogram, Hyperparams, Image, Logger, Member, Scalars, Stamp, Status,
    lock,
};

/// Loggers that get the same records. Clones are handles to the same collection.
///
/// - Logging queues the record and returns. It fails only for bad input. A logger that fails is a
///   warning at once and an error from [`finalize`](Self::finalize); the others go on.
/// - On any rank but 0, nothing reaches the loggers.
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
pub struct Loggers(Arc<Collection>);

/// Gathers the members of a [`Loggers`] collection.
#[must_use]
pub struct LoggersBuilder {
    loggers: Vec<Box<dyn Logger>>,
    backlog_limit: usize,
}

struct Collection {
    members: Vec<Member>,
    backlog_limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Settled at the first use, since a collection may be built before its thread has a rank.
    is_rank_zero: Option<bool>,
    phase: Phase,
    last_status: Option<Status>,
    /// Logged before the run has begun.
    early_hyperparams: Option<Hyperparams>,
    rules: Rules,
    pending: Option<PendingStep>,
}

impl State {
    fn has_waiting_start(&self) -> bool {
        self.phase == Phase::Fresh && self.early_hyperparams.is_some()
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Fresh,
    /// Has the state of an earlier run, and has not touched its logs.
    Adopted {
        is_finished: bool,
    },
    Open,
    Finalized(Status),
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
    /// Past that, its new records are dropped, with a warning and an error from `finalize`.
    pub fn backlog_limit(mut self, bytes: usize) -> Self {
        self.backlog_limit = bytes;
        self
    }

    /// The collection. Nothing is written until it is used.
    pub fn build(self) -> Loggers {
        let Self { loggers, backlog_limit } = self;
        let member = |(index, logger)| Member::new(index, logger, backlog_limit);
        let members = loggers.into_iter().enumerate().map(member).collect();
        Loggers(Arc::new(Collection { members, backlog_limit, state: Mutex::default() }))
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
        let hyperparams = Hyperparams::new(hyperparams)?;
        let Some(mut state) = self.0.on_rank_zero()? else { return Ok(()) };
        if state.phase == Phase::Fresh {
            state.early_hyperparams.get_or_insert_default().merge(&hyperparams);
        } else {
            self.0.open(&mut state);
            self.0.send(Entry::Hyperparams(hyperparams));
        }
        Ok(())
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
            && let Some(mut state) = self.0.opened()?
        {
            if state.pending.as_ref().is_some_and(|pending| pending.step() != at.step) {
                self.0.end_step(&mut state);
            }
            state.pending.get_or_insert_with(|| PendingStep::new(at)).add(metrics);
        }
        Ok(())
    }

    /// Writes the row that is being aggregated, if there is one.
    pub fn end_step(&self) {
        // An unreadable rank is reported by every call that could have begun a row.
        if let Ok(Some(mut state)) = self.0.on_rank_zero()
            && state.pending.is_some()
        {
            self.0.open(&mut state);
            self.0.end_step(&mut state);
        }
    }

    /// Chooses how the values of `key` within a step are reduced.
    pub fn set_aggregation(&self, key: impl Into<String>, aggregation: Aggregation) {
        self.state().rules.by_key.insert(key.into(), aggregation);
    }

    /// Chooses how the values of all other keys are reduced. At first that is the mean.
    pub fn set_default_aggregation(&self, aggregation: Aggregation) {
        self.state().rules.default = aggregation;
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
        self.0.opened().map(drop)
    }

    /// Waits until every logger has made its records durable. An aggregated row stays open.
    ///
    /// Fails with [`Failures`] if any logger cannot write or has lost records.
    pub fn flush(&self) -> Result<()> {
        let Some(mut state) = self.0.on_rank_zero()? else { return Ok(()) };
        if state.phase == (Phase::Adopted { is_finished: false }) || state.has_waiting_start() {
            self.0.open(&mut state);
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
        self.0.finalize(status)
    }

    /// The number of loggers.
    pub fn len(&self) -> usize {
        self.0.members.len()
    }

    /// Whether there are no loggers.
    pub fn is_empty(&self) -> bool {
        self.0.members.is_empty()
    }

    /// The logger at `index`.
    pub fn get(&self, index: usize) -> Option<&Member> {
        self.0.members.get(index)
    }

    /// The loggers, in the order in which they were added.
    pub fn iter(&self) -> std::slice::Iter<'_, Member> {
        self.0.members.iter()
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
        if let Some(_state) = self.0.opened()? {
            self.0.send(entry);
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}

impl Collection {
    fn on_rank_zero(&self) -> Result<Option<MutexGuard<'_, State>>> {
        let mut state = lock(&self.state);
        let is_rank_zero = match state.is_rank_zero {
            Some(known) => known,
            None => *state.is_rank_zero.insert(World::current()?.rank() == 0),
        };
        Ok(is_rank_zero.then_some(state))
    }

    fn opened(&self) -> Result<Option<MutexGuard<'_, State>>> {
        let Some(mut state) = self.on_rank_zero()? else { return Ok(None) };
        self.open(&mut state);
        Ok(Some(state))
    }

    fn open(&self, state: &mut State) {
        if std::mem::replace(&mut state.phase, Phase::Open) != Phase::Open {
            self.members.iter().for_each(Member::open);
        }
        if let Some(hyperparams) = state.early_hyperparams.take() {
            self.send(Entry::Hyperparams(hyperparams));
        }
    }

    fn send(&self, entry: Entry) {
        let (size, entry) = (entry.size(), Arc::new(entry));
        self.members.iter().for_each(|member| member.send(&entry, size));
    }

    fn end_step(&self, state: &mut State) {
        if let Some(pending) = state.pending.take() {
            self.send(pending.reduce(&state.rules));
        }
    }

    fn finalize(&self, status: Status) -> Result<()> {
        let Some(mut state) = self.on_rank_zero()? else { return Ok(()) };
        match state.phase {
            Phase::Finalized(_) | Phase::Adopted { is_finished: true } => return Ok(()),
            Phase::Adopted { .. } => self.open(&mut state),
            Phase::Fresh if state.has_waiting_start() => self.open(&mut state),
            Phase::Fresh | Phase::Open => {}
        }
        self.end_step(&mut state);
        (state.phase, state.last_status) = (Phase::Finalized(status), Some(status));
        Failures::check(self.members.iter().flat_map(|member| member.finalize(status)))
    }
}

impl Drop for Collection {
    fn drop(&mut self) {
        let State { phase, last_status, .. } = *lock(&self.state);
        let status = last_status.filter(|_| !std::thread::panicking()).unwrap_or(Status::Failed);
        if matches!(phase, Phase::Fresh | Phase::Open)
            && let Err(error) = self.finalize(status)
        {
            warning!("cannot finalize the loggers that were dropped: {error}");
        }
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
        &self.0.members[index]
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
