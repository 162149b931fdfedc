//! Leaving out the updates whose gradients are not finite.
//!
//! The learner decides at each update, from the norm of the gradients. A bad batch may also have
//! put a NaN into running statistics, which skipping the update does not undo. So the buffers are
//! checked after each batch, and one that is not finite gets its previous value back.

use firebox_core::{Backend, Model, Result, TensorOf, Tensors, ensure};
use serde::{Deserialize, Serialize};

#[derive(Debug)]
pub(crate) struct Skipping<M: Model> {
    pub(crate) most_in_a_row: u64,
    pub(crate) counts: Skips,
    /// Whether the latest batch's loss was not finite.
    pub(crate) was_loss_bad: bool,
    /// The running statistics before the latest batch. A NaN would stay in them for good.
    buffers: Tensors<TensorOf<M>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Skips {
    pub(crate) all: u64,
    in_a_row: u64,
}

impl<M: Model> Skipping<M> {
    pub(crate) fn new(most_in_a_row: u64, model: &M) -> Self {
        // A model that cannot list its weights fails at its first step.
        let buffers = buffers(model).unwrap_or_default();
        Self { most_in_a_row, counts: Skips::default(), was_loss_bad: false, buffers }
    }

    /// Must be called whenever the model's buffers have been replaced.
    pub(crate) fn remember_buffers(&mut self, model: &M) -> Result<()> {
        self.buffers = buffers(model)?;
        Ok(())
    }

    /// Looks at a batch's `loss`, and restores each buffer that is no longer finite.
    pub(crate) fn check_batch(&mut self, model: &mut M, loss: &TensorOf<M>) -> Result<()> {
        let mut now = if self.buffers.is_empty() { Tensors::new() } else { model.weights()? };
        now.retain(|path, _| self.buffers.contains_key(path));
        let are_bad = are_non_finite(model.backend(), now.values().chain([loss]))?;
        self.was_loss_bad = are_bad.last() == Some(&true);
        let mut spoilt = Tensors::new();
        for ((path, value), is_bad) in now.into_iter().zip(are_bad) {
            match is_bad {
                true => spoilt.extend(self.buffers.get(&path).cloned().map(|old| (path, old))),
                false => _ = self.buffers.insert(path, value),
            }
        }
        if spoilt.is_empty() { Ok(()) } else { model.replace_weights(spoilt) }
    }

    /// Counts an update, and fails if it is one skip too many.
    pub(crate) fn note_update(&mut self, is_finite: bool, update: u64) -> Result<()> {
        let Skips { all, in_a_row } = &mut self.counts;
        (*all, *in_a_row) = if is_finite { (*all, 0) } else { (*all + 1, *in_a_row + 1) };
        ensure!(
            *in_a_row <= self.most_in_a_row,
            "the gradients of update {update} were not finite {in_a_row} times in a row, but only \
             {} may be skipped",
            self.most_in_a_row
        );
        Ok(())
    }
}

fn buffers<M: Model>(model: &M) -> Result<Tensors<TensorOf<M>>> {
    let (parts, mut weights) = (model.parts()?, model.weights()?);
    weights.retain(|path, _| parts.get(path).is_some_and(|part| part.is_buffer));
    Ok(weights)
}

/// Whether each tensor holds a NaN or an infinity, in one round trip to the device.
pub(crate) fn are_non_finite<'a, B: Backend>(
    backend: &B,
    tensors: impl Iterator<Item = &'a B::Tensor>,
) -> Result<Vec<bool>> {
    let counts = tensors.map(|tensor| backend.count_non_finite(tensor));
    let counts = backend.read_many(&counts.collect::<Result<Vec<_>>>()?)?;
    counts.iter().map(|count| Ok(count.to_scalar()? > 0.0)).collect()
}
