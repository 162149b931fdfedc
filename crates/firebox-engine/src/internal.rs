//! What the stock attachments need of an engine. It is no part of the public API.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use firebox_core::Backend;
use firebox_core::internal::run::RunIdentity;
use firebox_dist::Communicator;

pub use crate::data::first_batch::first_batch_only;
pub use crate::handler::attachment::Boxed;
use crate::handler::registry::attachments;
pub use crate::run_loop::lockstep::all_gather;
pub use crate::state::heartbeat::{Beat, Heartbeat};
pub use crate::state::stopwatch::Stopwatch;
use crate::{Cx, Data, Engine, Handle, Reading, State};

/// Makes each of the `ranks` go at most once through its share of the data, at its own pace and
/// without fillers. They meet only to merge metrics.
///
/// The evaluator does not tell the other ranks of its error, so the caller must. An outer engine
/// does that, unless all ranks recover.
pub fn evaluate_on<B: Backend, U, T, O>(
    evaluator: &mut Engine<'_, B, U, T, O>,
    ranks: &Communicator,
) {
    evaluator.join(false, ranks.clone());
    evaluator.settings.makes_one_pass = true;
}

/// A handle to the attachment called `name`, which reads it back only if it is an `A`.
pub fn find_attachment<A: Any, B, U, T, O>(
    engine: &Engine<'_, B, U, T, O>,
    name: &str,
) -> Option<Handle<A>> {
    let found = attachments(&engine.handlers).find(|found| *found.name == name)?;
    Some(Handle { id: found.id, attachment: PhantomData })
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

/// Whether a value was published by `Attachment::settle`, and not by a handler of an event.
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

/// Describes which items `data` has. A loader leaves out their order and the batch size.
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

/// The run's hyper-parameters as text. Whatever logs them adds them in `Attachment::start`.
pub fn hyperparams<'a, B, U, T, O>(
    cx: &'a mut Cx<'_, B, U, T, O>,
) -> &'a mut BTreeMap<String, String> {
    &mut cx.run.hyperparams
}

/// Numbers that join each row of the logs, but are no metrics: no snapshot or decision sees them.
pub fn row_extras<'a, B, U, T, O>(
    cx: &'a mut Cx<'_, B, U, T, O>,
) -> &'a mut BTreeMap<&'static str, f64> {
    &mut cx.run.row_extras
}

/// Describes the data that the run is on, with its batches and their order.
pub fn describe_data(state: &State) -> &str {
    &state.data
}

/// Whether this call of `run` found a run that is over, and so fires no event. It is known from
/// `Attachment::start` on.
pub fn trains_nothing<B, U, T, O>(cx: &Cx<'_, B, U, T, O>) -> bool {
    cx.run.trains_nothing
}

/// In `Attachment::start`, offers to count the run's updates. Only the first offer is accepted, and
/// returns true. A run that goes on without a saved count starts from `made`, the learner's own.
pub fn offer_to_count_updates<B, U, T, O>(cx: &mut Cx<'_, B, U, T, O>, made: u64) -> bool {
    if std::mem::replace(&mut cx.run.has_update_counter, true) {
        return false;
    }
    let state = &mut cx.run.state;
    state.updates.get_or_insert(if state.iteration == 0 { 0 } else { made });
    true
}

/// Makes `UPDATE_COMPLETED` fire `count` times. Call it from a handler before `Stage::Evaluate`.
pub fn report_updates<B, U, T, O>(cx: &mut Cx<'_, B, U, T, O>, count: u64) {
    cx.run.state.new_updates += count;
}

/// Makes the later handlers treat the current batch as a filler, which counts in no metric.
pub fn discard_batch<B, U, T, O>(cx: &mut Cx<'_, B, U, T, O>) {
    cx.run.batch_size = Some(0);
}
