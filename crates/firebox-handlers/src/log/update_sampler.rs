//! Catches the weights and gradients of an update now and then.

use firebox_core::{Model, Plain, Result, TensorOf, Tensors};
use firebox_engine::{Cx, Start};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, ITERATION_STARTED, TERMINATE, Trigger};

use super::named_learner::NamedLearner;

const DEFAULT_INTERVAL: u64 = 100;

/// The trainable parameters after an update as `weights`, and what it was made from as `gradients`.
pub(super) type Update<M> = Vec<(&'static str, Tensors<TensorOf<M>>)>;

/// Takes the first update from each due iteration on. The one before would not do: checkpoints do
/// not hold its gradients, and keeping them all the time would cost their memory.
pub(super) struct UpdateSampler<U, M: Model> {
    pub(super) learner: NamedLearner<U, M>,
    pub(super) interval: u64,
    /// While an update is awaited: how many the learner had made before.
    pub(super) awaited_after: Plain<Option<u64>>,
}

impl<U, M: Model> UpdateSampler<U, M> {
    pub(super) fn new(learner: NamedLearner<U, M>) -> Self {
        Self { learner, interval: DEFAULT_INTERVAL, awaited_after: Plain(None) }
    }

    pub(super) fn trigger(&self) -> Trigger {
        ITERATION_STARTED.every(self.interval) | ITERATION_COMPLETED | EPOCH_COMPLETED | TERMINATE
    }

    pub(super) fn start(&mut self, user: &mut U, start: Start) {
        if start == Start::Fresh {
            *self.awaited_after = None;
        }
        self.watch_if_awaited(user, true);
    }

    pub(super) fn finish(&mut self, user: &mut U) {
        self.watch_if_awaited(user, false);
    }

    fn watch_if_awaited(&self, user: &mut U, watch: bool) {
        if self.awaited_after.is_some() {
            (self.learner.locate)(user).watch_gradients(watch);
        }
    }

    /// Handles an event of the [`trigger`](Self::trigger).
    pub(super) fn poll<B, T, O>(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
    ) -> Result<Option<Update<M>>> {
        let is_due = cx.event() == Some(ITERATION_STARTED);
        let learner = (self.learner.locate)(cx.user);
        match *self.awaited_after {
            None if is_due => {
                *self.awaited_after = Some(learner.updates());
                learner.watch_gradients(true);
                Ok(None)
            }
            Some(before) if !is_due && learner.updates() != before => {
                let gradients = learner.gradients().cloned();
                *self.awaited_after = None;
                learner.watch_gradients(false);
                let (mut weights, trainable) =
                    (learner.model().weights()?, learner.model().trainable());
                weights.retain(|path, _| trainable.contains(path));
                let mut update = vec![("weights", weights)];
                update.extend(gradients.map(|gradients| ("gradients", gradients)));
                Ok(Some(update))
            }
            _ => Ok(None),
        }
    }
}
