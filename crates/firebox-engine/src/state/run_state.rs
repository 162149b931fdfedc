use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use firebox_events::{Counter, Event};

use super::boundary::Boundary;
use super::limit::Bound;
use super::stopwatch::Stopwatch;
use crate::{Limit, Metrics, Refusal};

/// The counters, limits, times and metrics of a run. `Display` prints one field a line.
#[derive(Clone, Debug)]
pub struct State {
    pub(crate) epoch: u64,
    pub(crate) iteration: u64,
    pub(crate) iteration_in_epoch: u64,
    /// `None` without a learner.
    pub(crate) updates: Option<u64>,
    /// Updates that have been reported, but whose `UPDATE_COMPLETED` has not fired yet.
    pub(crate) new_updates: u64,
    pub(crate) epoch_length: Option<u64>,
    pub(crate) bound: Option<Bound>,
    pub(crate) seed: u64,
    pub(crate) restored_from: Option<u64>,
    pub(crate) last_event: Option<Event>,
    pub(crate) firings: BTreeMap<String, u64>,
    pub(crate) metrics: Metrics,
    /// The epoch and the iteration of the latest step that was completed.
    last_step: (u64, u64),
    /// The revision of the metrics when the weights last had a chance to change.
    pub(crate) revision_at_update: u64,
    pub(crate) epoch_clock: Stopwatch,
    run_clock: Stopwatch,
    has_started: bool,
    pub(crate) data: String,
    batch_type: &'static str,
    output_type: &'static str,
}

impl State {
    /// The current epoch, from 1; 0 before the first.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The current iteration, from 1 and across epochs; 0 before the first.
    pub fn iteration(&self) -> u64 {
        self.iteration
    }

    /// The current iteration within its epoch, from 1.
    pub fn iteration_in_epoch(&self) -> u64 {
        self.iteration_in_epoch
    }

    /// The updates that the engine's learner has made in this run. Of several learners, the first
    /// that was attached counts.
    pub fn updates(&self) -> u64 {
        self.updates.unwrap_or(0)
    }

    /// The iterations in an epoch. For data of unknown size it is known after the first epoch.
    pub fn epoch_length(&self) -> Option<u64> {
        self.epoch_length
    }

    /// The limit, if it is one of epochs.
    pub fn max_epochs(&self) -> Option<u64> {
        match self.bound {
            Some(Bound::Epochs(epochs)) => Some(epochs),
            _ => None,
        }
    }

    /// The limit, if it is one of iterations.
    pub fn max_iterations(&self) -> Option<u64> {
        match self.bound {
            Some(Bound::Iterations(iterations)) => Some(iterations),
            _ => None,
        }
    }

    /// The limit, if it is one of updates.
    pub fn max_updates(&self) -> Option<u64> {
        match self.bound {
            Some(Bound::Updates(updates)) => Some(updates),
            _ => None,
        }
    }

    /// The iteration at which the run reaches its limit, if that is known.
    pub fn total_iterations(&self) -> Option<u64> {
        match self.bound? {
            Bound::Epochs(epochs) => Some(epochs.saturating_mul(self.epoch_length?)),
            Bound::Iterations(iterations) => Some(iterations),
            Bound::Updates(_) => self.is_at_step_limit().then_some(self.iteration),
        }
    }

    /// The run's seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The iteration of the checkpoint that this run went on from, if any.
    pub fn restored_from(&self) -> Option<u64> {
        self.restored_from
    }

    /// The event that fired last.
    pub fn last_event(&self) -> Option<Event> {
        self.last_event
    }

    /// The metrics as last published. They are up to date after a run; within one, use
    /// [`Cx::metrics`](crate::Cx::metrics).
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// The time of the current or the last epoch, its handlers included and pauses left out.
    pub fn epoch_time(&self) -> Option<Duration> {
        self.has_started.then(|| self.epoch_clock.read())
    }

    /// The time since `STARTED` in this process, handlers included and pauses left out.
    pub fn run_time(&self) -> Option<Duration> {
        self.has_started.then(|| self.run_clock.read())
    }
}

impl State {
    pub(crate) fn new(batch_type: &'static str, output_type: &'static str) -> Self {
        Self {
            epoch: 0,
            iteration: 0,
            iteration_in_epoch: 0,
            updates: None,
            new_updates: 0,
            epoch_length: None,
            bound: None,
            seed: 0,
            restored_from: None,
            last_event: None,
            firings: BTreeMap::new(),
            metrics: Metrics::default(),
            last_step: (0, 0),
            revision_at_update: 0,
            epoch_clock: Stopwatch::default(),
            run_clock: Stopwatch::default(),
            has_started: false,
            data: "none".into(),
            batch_type,
            output_type,
        }
    }

    pub(crate) fn start_over(&mut self, bound: Bound) {
        (self.epoch, self.iteration, self.iteration_in_epoch) = (0, 0, 0);
        (self.updates, self.new_updates) = (None, 0);
        self.bound = Some(bound);
        self.restored_from = None;
        self.firings.clear();
        self.metrics.clear();
        self.note_step();
    }

    /// Takes over the bound of `limit`, if both have one.
    pub(crate) fn replace_bound(&mut self, limit: Limit) -> Result<(), Refusal> {
        if let (Some(held), Some(new)) = (self.bound, limit.bound) {
            if std::mem::discriminant(&held) != std::mem::discriminant(&new) {
                return Err(Refusal::LimitKindChanged);
            }
            self.bound = Some(new.not_behind(self.epoch, self.iteration, self.updates())?);
        }
        Ok(())
    }

    pub(crate) fn is_done(&self) -> bool {
        self.max_epochs().is_some_and(|epochs| self.epoch >= epochs)
            || self.total_iterations().is_some_and(|total| self.iteration >= total)
    }

    /// Like `is_done`, but the last epoch is not over just because it has begun.
    pub(crate) fn has_reached_limit(&self, boundary: Boundary) -> bool {
        match boundary {
            Boundary::Epoch => self.is_done(),
            Boundary::Iteration => self.is_at_step_limit(),
        }
    }

    /// Whether a limit has been reached that may lie in mid-epoch.
    #[inline]
    pub(crate) fn is_at_step_limit(&self) -> bool {
        match self.bound {
            Some(Bound::Iterations(limit)) => self.iteration >= limit,
            Some(Bound::Updates(limit)) => self.updates() >= limit,
            _ => false,
        }
    }

    /// Moves one of `new_updates` to `updates`. Returns whether there was one.
    pub(crate) fn count_next_update(&mut self) -> bool {
        let Some(rest) = self.new_updates.checked_sub(1) else { return false };
        (self.updates, self.new_updates) = (Some(self.updates() + 1), rest);
        true
    }

    /// Notes that `event` fires, and returns the number that its filters read.
    #[inline]
    pub(crate) fn note_firing(&mut self, event: Event) -> u64 {
        self.last_event = Some(event);
        match event.counter() {
            Counter::Epoch => self.epoch,
            Counter::Iteration => self.iteration,
            Counter::Update => self.updates(),
            _ => self.count_firing(event),
        }
    }

    fn count_firing(&mut self, event: Event) -> u64 {
        // The prefix keeps a custom event apart from a built-in one of the same name.
        let prefix = if event.is_builtin() { "" } else { "custom " };
        // There are few events, and unlike a look-up this builds no key.
        let mut counts = self.firings.iter_mut();
        match counts.find(|(key, _)| key.strip_prefix(prefix) == Some(event.name())) {
            Some((_, firings)) => {
                *firings += 1;
                *firings
            }
            None => *self.firings.entry(format!("{prefix}{event}")).or_insert(1),
        }
    }

    /// The metrics, ready to take values of this iteration.
    pub(crate) fn stamped_metrics(&mut self) -> &mut Metrics {
        self.metrics.stamp((self.epoch, self.iteration), false);
        &mut self.metrics
    }

    /// The metrics, ready to take values that were put off. Those belong to the latest step, not to
    /// the moment at which someone happens to look.
    pub(crate) fn metrics_on_demand(&mut self) -> &mut Metrics {
        self.metrics.stamp(self.last_step, true);
        &mut self.metrics
    }

    #[inline]
    pub(crate) fn note_step(&mut self) {
        self.last_step = (self.epoch, self.iteration);
    }

    /// The weights may change now, so the values so far are of earlier ones.
    #[inline]
    pub(crate) fn note_update(&mut self) {
        self.revision_at_update = self.metrics.revision();
    }

    pub(crate) fn point(&self) -> String {
        format!("epoch {}, iteration {}", self.epoch, self.iteration)
    }

    pub(crate) fn start_clocks(&mut self) {
        self.has_started = true;
        self.run_clock = Stopwatch::started();
        self.epoch_clock = Stopwatch::default();
    }

    pub(crate) fn resume_clocks(&mut self, is_in_epoch: bool) {
        self.run_clock.start();
        if is_in_epoch {
            self.epoch_clock.start();
        }
    }

    pub(crate) fn stop_clocks(&mut self) {
        self.run_clock.stop();
        self.epoch_clock.stop();
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn shown(value: Option<impl fmt::Debug>) -> String {
            value.map_or_else(|| "none".into(), |value| format!("{value:?}"))
        }
        writeln!(f, "iteration: {}", self.iteration)?;
        writeln!(f, "epoch: {}", self.epoch)?;
        writeln!(f, "epoch_length: {}", shown(self.epoch_length))?;
        writeln!(f, "max_epochs: {}", shown(self.max_epochs()))?;
        writeln!(f, "max_iterations: {}", shown(self.max_iterations()))?;
        writeln!(f, "seed: {}", self.seed)?;
        writeln!(f, "data: {}", self.data)?;
        writeln!(f, "batch: {}", self.batch_type)?;
        writeln!(f, "output: {}", self.output_type)?;
        writeln!(f, "last_event: {}", shown(self.last_event))?;
        writeln!(f, "epoch_time: {}", shown(self.epoch_time()))?;
        writeln!(f, "run_time: {}", shown(self.run_time()))?;
        write!(f, "metrics:")?;
        self.metrics
            .iter()
            .try_for_each(|(name, reading)| write!(f, "\n  {name}: {}", reading.value))
    }
}
