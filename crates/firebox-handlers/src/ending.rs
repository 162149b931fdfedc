use firebox_core::Error;
use firebox_engine::internal::trains_nothing;
use firebox_engine::{Cx, Outcome};

/// Whether this is rank 0 at the end of a run that trained, which warns of what was left undone.
pub(crate) fn ends_training<B, U, T, O>(
    cx: &Cx<'_, B, U, T, O>,
    outcome: Result<Outcome, &Error>,
) -> bool {
    matches!(outcome, Ok(Outcome::Finished | Outcome::Terminated))
        && !trains_nothing(cx)
        && cx.communicator().rank() == 0
}

/// Like [`ends_training`], if the run's limit has cut its first epoch short.
pub(crate) fn ends_in_first_epoch<B, U, T, O>(
    cx: &Cx<'_, B, U, T, O>,
    outcome: Result<Outcome, &Error>,
) -> bool {
    let is_cut_short = cx.epoch() == 1 && cx.should_terminate();
    is_cut_short && matches!(outcome, Ok(Outcome::Finished)) && ends_training(cx, outcome)
}
