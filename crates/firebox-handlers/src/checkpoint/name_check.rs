//! Fails a run whose checkpoints are ranked by a metric that does not exist.
//!
//! The name can be judged only after the first validation or epoch. The error is then held back until
//! a checkpoint has been taken, so that a typo does not cost the work so far.

use firebox_core::{Context, Error, Result, warning};
use firebox_engine::{Cx, Metrics, Outcome};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, STARTED};

use crate::VALIDATION_COMPLETED;
use crate::metric_watch::epoch_will_end;

#[derive(Debug, Default)]
pub(super) struct NameCheck {
    has_had_value: bool,
    /// Whether the name was plausible at the start, as one with the prefix of a validation is.
    was_expected: bool,
    has_validated: bool,
    mistake: Option<Error>,
    is_saved: bool,
}

impl NameCheck {
    /// Returns whether a mistake waits for a checkpoint, and fails with it after that.
    pub(super) fn look<B, U, T, O>(
        &mut self,
        metric: &str,
        cx: &mut Cx<'_, B, U, T, O>,
    ) -> Result<bool> {
        if let Some(mistake) = self.mistake.take_if(|_| self.is_saved) {
            return Err(mistake);
        }
        self.has_had_value = self.has_had_value || cx.state().metrics().get(metric).is_some();
        if !self.has_had_value && self.is_overdue(metric, cx) {
            (self.mistake, self.is_saved) = (check(metric, cx.metrics()?).err(), false);
        }
        Ok(self.mistake.is_some())
    }

    pub(super) fn note_save(&mut self) {
        self.is_saved = true;
    }

    /// A run that was terminated may only have stopped before the metric's time.
    pub(super) fn finish(&self, metric: &str, metrics: &Metrics, outcome: Outcome) -> Result<()> {
        if outcome == Outcome::Finished || self.mistake.is_some() {
            check(metric, metrics)?;
        }
        if !self.has_had_value && metrics.get(metric).is_none() {
            warning!("no checkpoint is ranked, because `{metric}` has had no value");
        }
        Ok(())
    }

    /// It waits for the event after a validation, so that handlers can first derive metrics from it.
    fn is_overdue<B, U, T, O>(&mut self, metric: &str, cx: &Cx<'_, B, U, T, O>) -> bool {
        let is = |event| cx.event() == Some(event);
        if is(STARTED) {
            self.was_expected = cx.state().metrics().check_name(metric).is_ok();
        }
        self.has_validated |= is(VALIDATION_COMPLETED);
        let follows_validation = is(ITERATION_COMPLETED) && std::mem::take(&mut self.has_validated);
        is(EPOCH_COMPLETED)
            || follows_validation && (self.was_expected || !epoch_will_end(cx.state()))
    }
}

fn check(metric: &str, metrics: &Metrics) -> Result<()> {
    metrics.check_name(metric).context(|| "cannot rank the checkpoints")
}
