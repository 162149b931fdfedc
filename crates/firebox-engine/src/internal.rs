//! What the stock attachments need of an engine. It is no part of the public API.

use firebox_core::Backend;
use firebox_core::internal::run::RunIdentity;

pub use crate::run_loop::lockstep::all_gather;
pub use crate::state::heartbeat::{Beat, Heartbeat};
pub use crate::state::stopwatch::Stopwatch;
use crate::{Cx, Data, Engine, Reading, State};

/// Makes `evaluator` an engine inside a handler of `outer`. Each rank goes at most once through its
/// share of the data, at its own pace and without fillers. The ranks meet only to merge metrics.
///
/// Its error must go to the outer engine, which tells the other ranks unless all recover.
pub fn evaluate_within<B: Backend, U, T, O, V, Batch, Output>(
    evaluator: &mut Engine<'_, B, U, T, O>,
    outer: &Cx<'_, B, V, Batch, Output>,
) {
    evaluator.join(false, outer.communicator().clone());
    evaluator.settings.makes_one_pass = true;
}

/// Says whether metrics whose names begin with `prefix` are yet to come. While they are,
/// `Metrics::check_name` lets such names pass. Snapshots do not keep this.
pub fn announce_metrics<B, U, T, O>(cx: &mut Cx<'_, B, U, T, O>, prefix: &str, are_to_come: bool) {
    cx.run.state.metrics.announce(prefix, are_to_come);
}

/// Says on what data the metrics that begin with `prefix` are measured. Snapshots do not keep this.
pub fn set_metrics_basis<B, U, T, O>(cx: &mut Cx<'_, B, U, T, O>, prefix: &str, basis: &str) {
    cx.run.state.metrics.set_basis(prefix, basis);
}

/// On what data a metric is measured, if that has been said.
pub fn metric_basis<'a>(state: &'a State, name: &str) -> Option<&'a str> {
    state.metrics.basis(name)
}

/// Whether a value was published because someone looked, and not by a handler at its own time.
pub fn is_on_demand(reading: &Reading) -> bool {
    reading.is_on_demand
}

/// Whether a value was published after the last point at which the weights could change: a step, or
/// the end of an epoch or of the run.
pub fn is_since_last_update(state: &State, reading: &Reading) -> bool {
    reading.revision > state.revision_at_update
}

/// In `Attachment::resume`, takes back the requests to end the run whose reasons `is_mine` accepts.
pub fn withdraw_termination<B, U, T, O>(
    cx: &mut Cx<'_, B, U, T, O>,
    is_mine: impl Fn(&str) -> bool,
) {
    cx.run.requests.withdraw_termination(is_mine);
}

/// Describes which items `data` has, whatever their order, and if it can, whatever their batches.
pub fn describe_items<T>(data: &Data<'_, T>) -> String {
    data.describe_items()
}

/// Describes `data` with its batches and their order.
pub fn describe_batches<T>(data: &Data<'_, T>) -> String {
    data.identity()
}

/// For a store of snapshots, in `Attachment::restore`: says which run this is.
pub fn set_run_identity<B, U, T, O>(cx: &mut Cx<'_, B, U, T, O>, identity: RunIdentity) {
    cx.run.identity = Some(identity);
}

/// Which run this is, if it has checkpoints. It is known from `Attachment::resume` or `start` on.
pub fn run_identity<'a, B, U, T, O>(cx: &'a Cx<'_, B, U, T, O>) -> Option<&'a RunIdentity> {
    cx.run.identity.as_ref()
}

/// Whether this call of `run` found a run that is over, and so fires no event. It is known from
/// `Attachment::start` on.
pub fn trains_nothing<B, U, T, O>(cx: &Cx<'_, B, U, T, O>) -> bool {
    cx.run.trains_nothing
}
