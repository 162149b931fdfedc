//! What a learner tells a journal or a replay. Without either, each call here is one branch.

use std::collections::BTreeSet;

use firebox_core::internal::probe::{self, Figure, Kind};
use firebox_core::{Backend, Model, Result, TensorOf, Tensors};

use super::Learner;

impl<M: Model> Learner<M> {
    /// Shows the weights to a replay. Call it before the forward pass, which changes running
    /// statistics.
    pub(crate) fn show_weights(&self) {
        probe::with_trace(|trace| trace.meet(self.prefix(), &self.model));
    }

    pub(super) fn note_batch(
        &self,
        loss: &TensorOf<M>,
        gradients: &Tensors<TensorOf<M>>,
        weight: f64,
    ) -> Result<()> {
        let (backend, prefix) = (self.model.backend(), self.prefix());
        let noted = probe::with(|probe| {
            let notes = &mut probe.notes;
            if notes.is_first_iteration {
                let weights = self.model.weights()?;
                notes.initial_weights.push(Figure::of_tensors(backend, weights.values())?);
            }
            // Without a weight, a loss of 0/0 is in order.
            if weight > 0.0 {
                notes.losses.push(Figure::of_scalar(backend, loss.clone())?);
                notes.gradients.push(Figure::of_tensors(backend, gradients.values())?);
                notes.weight = weight;
                notes.may_skip |= self.skipping.is_some();
            }
            Ok(())
        });
        probe::with_trace(|trace| {
            trace.meet(prefix, &self.model);
            trace.show_one(Kind::Loss, &format!("{prefix}loss"), backend.read(loss));
            trace.show_output_gradients(self.loss_scale());
            trace.show_all((Kind::BatchGradient, prefix), backend, gradients);
        });
        noted.unwrap_or(Ok(()))
    }

    /// Shows `gradients` to a replay. Returns their paths for [`note_update`](Self::note_update),
    /// or none if this thread has no probe.
    pub(super) fn show_gradients(&self, gradients: &Tensors<TensorOf<M>>) -> BTreeSet<String> {
        let backend = self.model.backend();
        probe::with_trace(|trace| {
            trace.show_all((Kind::Gradient, self.prefix()), backend, gradients);
        });
        probe::with(|_| gradients.keys().cloned().collect()).unwrap_or_default()
    }

    pub(super) fn note_update(&self, updated: &BTreeSet<String>) -> Result<()> {
        let noted = probe::with(|probe| {
            let (backend, mut weights) = (self.model.backend(), self.model.weights()?);
            weights.retain(|path, _| updated.contains(path));
            probe.notes.weights.push(Figure::of_tensors(backend, weights.values())?);
            if let Some(trace) = &mut probe.trace {
                trace.show_all((Kind::Updated, self.prefix()), backend, &weights);
            }
            Ok(())
        });
        noted.unwrap_or(Ok(()))
    }

    /// Shows the accumulated gradients that still wait for their update.
    pub(crate) fn show_open_group(&self) {
        if self.pending.batches > 0 {
            self.show_gradients(&self.pending.mean);
        }
    }

    fn prefix(&self) -> &str {
        self.dump_prefix.as_deref().unwrap_or_default()
    }
}
