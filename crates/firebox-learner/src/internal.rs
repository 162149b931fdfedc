//! What the stock attachments need of a learner. It is no part of the public API.

use firebox_core::{Model, Result};

pub use crate::ranks::broadcast;
use crate::{Learner, Schedule};

/// Runs `trial` with `rates` as the schedule, and then puts the learner back as it was.
pub fn try_out<M: Model, V>(
    learner: &mut Learner<M>,
    rates: impl Schedule + 'static,
    trial: impl FnOnce(&mut Learner<M>) -> Result<V>,
) -> Result<V> {
    learner.try_out(rates, trial)
}

/// Gives every rank the buffers of rank 0, such as BatchNorm's statistics. All ranks must call it.
pub fn share_buffers<M: Model>(learner: &mut Learner<M>) -> Result<()> {
    learner.share_buffers()
}

/// Whether the latest batch's loss was not finite, in a learner that skips such updates. It
/// returns true once for each such batch.
pub fn discards_batch<M: Model>(learner: &mut Learner<M>) -> bool {
    learner.skipping.as_mut().is_some_and(|skipping| std::mem::take(&mut skipping.was_loss_bad))
}

/// Whether the learner keeps an average of its weights.
pub fn keeps_average<M: Model>(learner: &Learner<M>) -> bool {
    learner.average.is_some()
}

/// The prefix of the learner's tensor names in a replay, which tells several learners apart.
pub fn dump_prefix<M: Model>(learner: &mut Learner<M>) -> &mut Option<String> {
    &mut learner.dump_prefix
}

/// In the iteration that is replayed, shows the weights unless that has been done.
pub fn show_weights<M: Model>(learner: &Learner<M>) {
    learner.show_weights();
}

/// In the iteration that is replayed, shows the gradients that still wait for their update.
pub fn show_open_group<M: Model>(learner: &Learner<M>) {
    learner.show_open_group();
}
