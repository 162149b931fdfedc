//! Follows one metric, for the handlers that act when it stops improving.

use firebox_checkpoint::Goal;
use firebox_core::{Context, Plain, Result, ensure, persist_fields, warning};
use firebox_engine::internal::{all_gather, metric_basis};
use firebox_engine::{Cx, Outcome, Start, State};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};
use serde::{Deserialize, Serialize};

use crate::VALIDATION_COMPLETED;
use crate::observation::{Observation, Point};

#[derive(Debug)]
pub(crate) struct MetricWatch {
    pub(crate) metric: String,
    goal: Goal,
    pub(crate) patience: u64,
    pub(crate) min_delta: f64,
    /// When to look, if not after each validation and each epoch.
    pub(crate) on: Option<Trigger>,
    pub(crate) history: Plain<History>,
}

persist_fields!(MetricWatch { history });

/// The same on every rank.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) best: Option<Best>,
    /// The values in a row that have brought no improvement.
    pub(crate) waited: u64,
    /// The epoch and the iteration of the latest value that was judged.
    judged: Option<Point>,
    /// The data that the values were measured on. Format 1 lacks this.
    #[serde(default)]
    basis: Option<String>,
    has_validated: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Best {
    pub(crate) value: f64,
    pub(crate) iteration: u64,
}

impl MetricWatch {
    pub(crate) fn new(metric: String, goal: Goal, patience: u64) -> Self {
        Self { metric, goal, patience, min_delta: 0.0, on: None, history: Plain::default() }
    }

    pub(crate) fn trigger(&self) -> Trigger {
        let usual = || VALIDATION_COMPLETED | ITERATION_COMPLETED | EPOCH_COMPLETED;
        self.on.clone().unwrap_or_else(usual)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let min_delta = self.min_delta;
        ensure!(self.patience > 0, "the patience must be 1 or more, not 0");
        ensure!(
            min_delta.is_finite() && min_delta >= 0.0,
            "`min_delta` must be finite and 0 or more, not {min_delta}"
        );
        Ok(())
    }

    pub(crate) fn start(&mut self, start: Start) {
        if start == Start::Fresh {
            *self.history = History::default();
        }
    }

    /// Starts afresh if the metric is now measured on other data. The validation has warned of it.
    pub(crate) fn follow_basis(&mut self, state: &State) {
        let Some(basis) = metric_basis(state, &self.metric) else { return };
        if self.history.basis.replace(basis.into()).is_some_and(|before| before != basis) {
            (self.history.best, self.history.waited) = (None, 0);
        }
    }

    pub(crate) fn has_lost_patience(&self) -> bool {
        self.history.waited >= self.patience
    }

    /// Judges the metric if it is time to look and there is a new value. Returns whether it did.
    pub(crate) fn look<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<bool> {
        if !self.is_time_to_look(cx) {
            return Ok(false);
        }
        self.follow_basis(cx.state());
        let Some(seen) = self.read_on_rank_zero(cx)? else {
            if self.history.judged.is_none() && !self.waits_for_epoch(cx) {
                cx.metrics()?.check_name(&self.metric)?;
            }
            return Ok(false);
        };
        if !seen.is_new_since(self.history.judged) {
            return Ok(false);
        }
        self.history.judged = Some(seen.point);
        let value = seen.number()?;
        if self.is_improvement(value) {
            self.history.best = Some(Best { value, iteration: seen.point.1 });
            self.history.waited = 0;
        } else {
            self.history.waited += 1;
        }
        Ok(true)
    }

    /// Warns if no value was ever judged, as in a run with no validation and no end of an epoch.
    pub(crate) fn finish<B, U, T, O>(&self, cx: &Cx<'_, B, U, T, O>, outcome: Option<Outcome>) {
        let is_idle = self.history.judged.is_none() && outcome == Some(Outcome::Finished);
        if is_idle && cx.communicator().rank() == 0 {
            let why = match cx.state().metrics().check_name(&self.metric) {
                Ok(()) => "it came with no validation or end of an epoch; see `on`".into(),
                Err(unknown) => unknown.to_string(),
            };
            warning!("`{}` was watched, but never judged: {why}", self.metric);
        }
    }

    /// It looks at the event after a validation, so that handlers can first derive metrics from it.
    fn is_time_to_look<B, U, T, O>(&mut self, cx: &Cx<'_, B, U, T, O>) -> bool {
        if self.on.is_some() {
            return true;
        }
        let is_validation = cx.event() == Some(VALIDATION_COMPLETED);
        let has_validated = std::mem::replace(&mut self.history.has_validated, is_validation);
        !is_validation && (has_validated || cx.event() == Some(EPOCH_COMPLETED))
    }

    /// Whether a metric that is missing after a validation may yet come with the epoch's end.
    fn waits_for_epoch<B, U, T, O>(&self, cx: &Cx<'_, B, U, T, O>) -> bool {
        self.on.is_none() && cx.event() == Some(ITERATION_COMPLETED) && epoch_will_end(cx.state())
    }

    /// Ranks that differ in a value, as in a batch's loss, must still come to one decision.
    fn read_on_rank_zero<B, U, T, O>(
        &self,
        cx: &mut Cx<'_, B, U, T, O>,
    ) -> Result<Option<Observation>> {
        cx.metrics()?;
        let own = Observation::of(&self.metric, cx.state());
        let all = all_gather(cx.communicator(), "watched metric", &own);
        Ok(all.context(|| format!("cannot agree on `{}`", self.metric))?.swap_remove(0))
    }

    fn is_improvement(&self, value: f64) -> bool {
        match (self.history.best, self.goal) {
            (None, _) => !value.is_nan(),
            (Some(best), Goal::Minimize) => value < best.value - self.min_delta,
            (Some(best), Goal::Maximize) => value > best.value + self.min_delta,
        }
    }
}

/// Whether the run's limit lets the current epoch reach its end, as far as can be told.
pub(crate) fn epoch_will_end(state: &State) -> bool {
    if state.max_updates().is_some() {
        return state.epoch_length().is_some();
    }
    state.max_iterations().is_none_or(|limit| {
        let began = state.iteration().saturating_sub(state.iteration_in_epoch());
        state.epoch_length().is_some_and(|length| began.saturating_add(length) <= limit)
    })
}
