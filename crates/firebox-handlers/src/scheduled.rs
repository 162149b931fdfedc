use std::fmt;

use firebox_core::{Result, ensure};
use firebox_engine::{Attachment, Cx, Stage, Start};
use firebox_events::{EPOCH_STARTED, ITERATION_STARTED, Trigger};
use firebox_learner::Schedule;

use crate::Apply;

/// Lets a [`Schedule`] drive any number in the user's state, and publishes it as a metric.
///
/// The number is set before each step. The schedule's step 0 is the run's first iteration, so a
/// resumed run has the right value even if the user's state does not save it.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Scheduled;
/// use firebox_learner::schedule::linear;
///
/// struct Agent { epsilon: f64 }
///
/// let mut engine = Engine::new(Host::new(), Agent { epsilon: 1.0 }, |_, _: &u8| Ok(()));
/// let set = |agent: &mut Agent, value| agent.epsilon = value;
/// engine.attach(Scheduled::new("epsilon", linear(1.0, 0.0, 4), set))?;
/// engine.run([0; 4], Limit::epochs(1))?;
/// assert_eq!(engine.user().epsilon, 0.25);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Scheduled<U> {
    name: String,
    schedule: Box<dyn Schedule>,
    apply: Apply<U>,
    counts_epochs: bool,
}

impl<U> Scheduled<U> {
    /// Hands each value of `schedule` to `apply`, and publishes it as `name`.
    pub fn new(
        name: impl Into<String>,
        schedule: impl Schedule + 'static,
        apply: impl FnMut(&mut U, f64) + 'static,
    ) -> Self {
        let (schedule, apply) = (Box::new(schedule), Box::new(apply));
        Self { name: name.into(), schedule, apply, counts_epochs: false }
    }

    /// Takes one step of the schedule for each epoch, not for each iteration.
    #[must_use]
    pub fn per_epoch(self) -> Self {
        Self { counts_epochs: true, ..self }
    }

    fn set<B, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<f64> {
        let step = if self.counts_epochs { cx.epoch() } else { cx.iteration() }.saturating_sub(1);
        let value = self.schedule.at(step)?;
        ensure!(value.is_finite(), "the schedule gives {value} at its step {step}");
        (self.apply)(cx.user, value);
        Ok(value)
    }
}

impl<B, U, T, O> Attachment<B, U, T, O> for Scheduled<U> {
    fn name(&self) -> String {
        format!("schedule {}", self.name)
    }

    fn trigger(&self) -> Trigger {
        if self.counts_epochs { EPOCH_STARTED } else { ITERATION_STARTED }.into()
    }

    fn stage(&self) -> Stage {
        Stage::Update
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        self.set(cx).map(drop)
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let value = self.set(cx)?;
        cx.set_metric(&self.name, value);
        Ok(())
    }
}

impl<U> fmt::Debug for Scheduled<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduled").field("name", &self.name).finish_non_exhaustive()
    }
}
