//! What there is to say about a run.

use std::fmt;
use std::time::{Duration, Instant};

use firebox_engine::State;

use crate::abbreviate::Abbreviated;

/// The point from which the rate is measured. It is always in this process, so that iterations
/// before a resume do not count.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    since: Instant,
    iteration: u64,
}

impl Pace {
    pub(super) fn starting_at(iteration: u64) -> Self {
        Self { since: Instant::now(), iteration }
    }

    fn seconds_per_iteration(self, iteration: u64) -> Option<f64> {
        let done = iteration.checked_sub(self.iteration).filter(|&done| done > 0)?;
        Some(self.since.elapsed().as_secs_f64() / done as f64)
    }
}

/// `Display` prints it as one plain line.
pub(super) struct Status {
    pub(super) epoch: String,
    /// Counted within the epoch, unless the run's limit is one of iterations or updates.
    pub(super) done: u64,
    pub(super) total: Option<u64>,
    pub(super) metrics: Vec<String>,
    pub(super) rate: Option<String>,
    pub(super) left: Option<String>,
}

impl Status {
    pub(super) fn new(state: &State, only: Option<&[String]>, pace: Pace) -> Self {
        let (done, total) = match (state.max_iterations(), state.max_updates()) {
            (Some(limit), _) => (state.iteration(), Some(limit)),
            (_, Some(limit)) => (state.updates(), Some(limit)),
            _ => (state.iteration_in_epoch(), state.epoch_length()),
        };
        let seconds = pace.seconds_per_iteration(state.iteration());
        let rate = seconds.map(|seconds| match seconds {
            1.0.. => format!("{seconds:.1} s/it"),
            _ => format!("{:.1} it/s", seconds.recip()),
        });
        let left = seconds.zip(iterations_left(state).filter(|&left| left > 0));
        let left = left
            .and_then(|(seconds, left)| Duration::try_from_secs_f64(seconds * left as f64).ok())
            .map(|left| format!("{} left", Abbreviated(left)));
        let epoch = format!("epoch {}", fraction(state.epoch(), state.max_epochs()));
        Self { epoch, done, total, metrics: metrics(state, only), rate, left }
    }

    pub(super) fn without_pace(self) -> Self {
        Self { rate: None, left: None, ..self }
    }

    pub(super) fn count(&self) -> String {
        fraction(self.done, self.total)
    }

    /// `head`, and then the metrics, the rate and the time left.
    pub(super) fn line(&self, head: &str) -> String {
        let parts = self.metrics.iter().chain(&self.rate).chain(&self.left);
        parts.fold(head.into(), |line, part| line + "  " + part)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line(&format!("{}  {}", self.epoch, self.count())))
    }
}

fn fraction(done: u64, total: Option<u64>) -> String {
    total.map_or_else(|| done.to_string(), |total| format!("{done}/{total}"))
}

/// Counted from the epoch, because epochs that were cut short leave the iteration behind.
fn iterations_left(state: &State) -> Option<u64> {
    if let Some(limit) = state.max_updates() {
        let left = limit.saturating_sub(state.updates());
        return left.saturating_mul(state.iteration()).checked_div(state.updates());
    }
    let Some(epochs) = state.max_epochs() else {
        return Some(state.max_iterations()?.saturating_sub(state.iteration()));
    };
    let length = state.epoch_length()?;
    let in_later_epochs = epochs.saturating_sub(state.epoch()).saturating_mul(length);
    Some(in_later_epochs.saturating_add(length.saturating_sub(state.iteration_in_epoch())))
}

fn metrics(state: &State, only: Option<&[String]>) -> Vec<String> {
    let metrics = state.metrics();
    let describe = |name: &str| {
        let reading = metrics.get(name).filter(|reading| reading.epoch == state.epoch())?;
        Some(format!("{name} {}", Abbreviated(reading.value.as_scalar()?)))
    };
    match only {
        Some(names) => names.iter().filter_map(|name| describe(name)).collect(),
        None => metrics.iter().filter_map(|(name, _)| describe(name)).collect(),
    }
}
