use firebox_checkpoint::Goal;
use firebox_core::{Error, Persist, Result};
use firebox_engine::internal::withdraw_termination;
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::Trigger;

use crate::abbreviate::Abbreviated;
use crate::metric_watch::MetricWatch;

// By these words a resume recognises that this handler ended the saved run. They must not change.
const NOT_IMPROVED: &str = "has not improved";
const NO_NUMBER: &str = "has never been a number";

/// Ends the run when a metric has stopped improving.
///
/// It looks after each validation and each epoch, and counts each new value once. A NaN is never an
/// improvement. All ranks go by rank 0's value. A name that no metric has is an error.
/// A saved run that it has ended goes on if the patience has been raised since.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::EarlyStopping;
///
/// let mut engine = Engine::new(Host::new(), (), |cx, _: &u8| {
///     let loss = cx.epoch().abs_diff(3) as f64;
///     Ok(cx.set_metric("loss", loss))
/// });
/// engine.attach(EarlyStopping::minimize("loss").patience(2))?;
/// engine.run([0], Limit::epochs(100))?;
/// assert_eq!(engine.state().epoch(), 5);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug)]
pub struct EarlyStopping(MetricWatch);

impl EarlyStopping {
    const PATIENCE: u64 = 3;

    /// For a metric that should rise, such as `val/accuracy`.
    pub fn maximize(metric: impl Into<String>) -> Self {
        Self(MetricWatch::new(metric.into(), Goal::Maximize, Self::PATIENCE))
    }

    /// For a metric that should fall, such as `val/loss`.
    pub fn minimize(metric: impl Into<String>) -> Self {
        Self(MetricWatch::new(metric.into(), Goal::Minimize, Self::PATIENCE))
    }

    /// Stops at this many values in a row without an improvement. The default is 3.
    #[must_use]
    pub fn patience(mut self, values: u64) -> Self {
        self.0.patience = values;
        self
    }

    /// Counts a value as an improvement only if it beats the best by more than `delta`.
    #[must_use]
    pub fn min_delta(mut self, delta: f64) -> Self {
        self.0.min_delta = delta;
        self
    }

    /// Looks whenever `trigger` matches, and at no other time.
    #[must_use]
    pub fn on(mut self, trigger: impl Into<Trigger>) -> Self {
        self.0.on = Some(trigger.into());
        self
    }

    /// The value of the latest improvement.
    pub fn best(&self) -> Option<f64> {
        self.0.history.best.map(|best| best.value)
    }

    /// The iteration of the latest improvement.
    pub fn best_iteration(&self) -> Option<u64> {
        self.0.history.best.map(|best| best.iteration)
    }
}

impl<B, U, T, O> Attachment<B, U, T, O> for EarlyStopping {
    fn name(&self) -> String {
        format!("early stopping {}", self.0.metric)
    }

    fn trigger(&self) -> Trigger {
        self.0.trigger()
    }

    fn stage(&self) -> Stage {
        Stage::Decide
    }

    fn bind(&mut self, _: &B) -> Result<()> {
        self.0.check()
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.0)
    }

    fn resume(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.0.follow_basis(cx.state());
        if !self.0.has_lost_patience() {
            let ours = [NOT_IMPROVED, NO_NUMBER].map(|why| format!("`{}` {why}", self.0.metric));
            withdraw_termination(cx, |reason| ours.iter().any(|ours| reason.starts_with(ours)));
        }
        Ok(())
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        self.0.start(start);
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        self.0.finish(cx, outcome.ok());
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        if self.0.look(cx)? && self.0.has_lost_patience() {
            let metric = &self.0.metric;
            cx.terminate_because(match self.0.history.best {
                Some(best) => format!(
                    "`{metric}` {NOT_IMPROVED} on {} since iteration {}",
                    Abbreviated(best.value),
                    best.iteration
                ),
                None => format!("`{metric}` {NO_NUMBER}"),
            });
        }
        Ok(())
    }
}
