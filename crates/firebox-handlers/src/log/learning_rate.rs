use std::fmt;

use firebox_core::{Model, Result};
use firebox_engine::{Attachment, Cx, Stage};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, TERMINATE, Trigger};
use firebox_learner::Learner;

use super::named_learner::NamedLearner;

/// Publishes the learning rate of the latest update as the metric `lr`, for [`Log`](super::Log).
///
/// It adds `lr/<name>` for each group of parameters, and `skipped_updates` and `loss_scale` for a
/// learner that has those.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::{LearningRateMonitor, trainer};
/// use firebox_learner::Learner;
///
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.25);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     let loss = cx.user.module().loss(&[*point]);
///     Ok(cx.user.optimize(loss)?)
/// })?;
/// trainer.attach(LearningRateMonitor::new())?;
/// trainer.run([(0.0, 1.0)], Limit::epochs(1))?;
/// assert_eq!(trainer.state().metrics().scalar("lr"), Some(0.25));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct LearningRateMonitor<U, M: Model> {
    key: String,
    learner: NamedLearner<U, M>,
}

impl<M: Model> LearningRateMonitor<Learner<M>, M> {
    /// For an engine whose state is a learner.
    pub fn new() -> Self {
        Self::of("", |learner| learner)
    }
}

impl<M: Model> Default for LearningRateMonitor<Learner<M>, M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<U, M: Model> LearningRateMonitor<U, M> {
    /// For the learner that `locate` finds in the user's state. The metric is `<name>/lr`.
    pub fn of(name: &str, locate: fn(&mut U) -> &mut Learner<M>) -> Self {
        let learner = NamedLearner::new(name, locate);
        Self { key: learner.key("lr"), learner }
    }
}

impl<B, U, M: Model, T, O> Attachment<B, U, T, O> for LearningRateMonitor<U, M> {
    fn name(&self) -> String {
        format!("monitor {}", self.key)
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED | EPOCH_COMPLETED | TERMINATE
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let learner = (self.learner.locate)(cx.user);
        let rate = learner.learning_rate();
        let groups = learner.group_rates().map(|(name, rate)| (format!("lr/{name}"), rate));
        let skipped =
            learner.skipped_updates().map(|count| ("skipped_updates".into(), count as f64));
        let scale = learner.loss_scale().map(|scale| ("loss_scale".into(), scale));
        for (key, value) in Vec::from_iter(groups.chain(skipped).chain(scale)) {
            cx.set_metric(&self.learner.key(&key), value);
        }
        if let Some(rate) = rate {
            cx.set_metric(&self.key, rate);
        }
        Ok(())
    }
}

impl<U, M: Model> fmt::Debug for LearningRateMonitor<U, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LearningRateMonitor").field(&self.key).finish()
    }
}
