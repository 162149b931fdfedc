use std::collections::BTreeMap;
use std::fmt;

use firebox_core::internal::run::RunIdentity;
use firebox_core::{Error, Result, Value, ensure};
use firebox_dist::Communicator;
use firebox_events::{Event, HandlerId, Trigger};

use crate::state::requests::{Ending, Requests};
use crate::{Data, IntoData, Metrics, Position, State, Stream};

/// What the engine lends to the step and to each handler in turn.
///
/// `B` is the backend, `U` the user's state, `T` the batch and `O` the step's output.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_events::ITERATION_COMPLETED;
///
/// let mut engine = Engine::new(Host::new(), (), |cx, x: &f64| Ok(x / cx.iteration() as f64));
/// engine.on(ITERATION_COMPLETED, |cx| {
///     if cx.output().is_some_and(|&loss| loss < 0.3) {
///         cx.terminate_because("the loss is low enough");
///     }
///     Ok(())
/// })?;
/// engine.run([1.0], Limit::epochs(100))?;
/// assert_eq!(engine.state().iteration(), 4);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Cx<'a, B, U, T, O> {
    /// The state that was given to the engine: usually a learner.
    pub user: &'a mut U,
    pub(crate) run: &'a mut Run<B, T>,
    pub(crate) handlers: &'a (dyn Dispatch<B, U, T, O> + 'a),
    pub(crate) batch: Option<&'a T>,
    pub(crate) output: Option<&'a O>,
    pub(crate) call: Call<'a>,
}

/// The part of an engine that the step and the handlers can change.
pub(crate) struct Run<B, T> {
    pub(crate) backend: B,
    pub(crate) communicator: Communicator,
    pub(crate) state: State,
    pub(crate) requests: Requests,
    pub(crate) batch_size: Option<usize>,
    /// Changes that take effect when the handler that made them returns.
    pub(crate) new_batch: Option<T>,
    pub(crate) new_data: Option<Data<'static, T>>,
    pub(crate) data_to_reopen: Option<Data<'static, T>>,
    /// Which run this is. A store of snapshots sets it.
    pub(crate) identity: Option<RunIdentity>,
    /// The hyper-parameters as text. The attachment that logs them sets them.
    pub(crate) hyperparams: BTreeMap<String, String>,
    /// Numbers for each row of the logs that are not metrics.
    pub(crate) row_extras: BTreeMap<&'static str, f64>,
    /// Whether this call of `run` restored a run that was already over.
    pub(crate) trains_nothing: bool,
    /// Whether an attachment reports updates in this call of `run`.
    pub(crate) has_update_counter: bool,
}

/// The registry as a `Cx` sees it, without the lifetime of its closures.
pub(crate) trait Dispatch<B, U, T, O> {
    fn fire_nested(&self, outer: &mut Cx<'_, B, U, T, O>, event: Event) -> Result<()>;
    fn settle(&self, state: &mut State) -> Result<()>;
    fn disable(&self, id: HandlerId) -> bool;
}

impl<B, T> Run<B, T> {
    pub(crate) fn first_position(&self, in_lockstep: bool) -> Position {
        let (rank, world_size) = (self.communicator.rank(), self.communicator.size());
        Position { seed: self.state.seed, rank, world_size, in_lockstep, ..Position::default() }
    }
}

/// Who is being called, and why.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call<'a> {
    pub(crate) handler: Option<HandlerId>,
    pub(crate) event: Option<(Event, u64)>,
    pub(crate) error: Option<&'a Error>,
}

impl Call<'_> {
    pub(crate) fn without_event(handler: HandlerId) -> Self {
        Self { handler: Some(handler), ..Self::default() }
    }
}

/// Reading the run.
impl<'a, B, U, T, O> Cx<'a, B, U, T, O> {
    /// The counters, limits and times.
    pub fn state(&self) -> &State {
        &self.run.state
    }

    /// The current epoch, from 1.
    pub fn epoch(&self) -> u64 {
        self.run.state.epoch
    }

    /// The current iteration, from 1 and across epochs.
    pub fn iteration(&self) -> u64 {
        self.run.state.iteration
    }

    /// The event that is being handled; `None` in the step.
    pub fn event(&self) -> Option<Event> {
        self.call.event.map(|(event, _)| event)
    }

    /// Whether the event that is being handled matches `trigger`.
    pub fn matches(&self, trigger: &Trigger) -> bool {
        self.call.event.is_some_and(|(event, count)| trigger.matches(event, count))
    }

    /// The current batch. It is dropped before the next one is fetched.
    pub fn batch(&self) -> Option<&'a T> {
        self.batch
    }

    /// How many samples this rank has in the current batch, if the data says.
    pub fn batch_size(&self) -> Option<usize> {
        self.run.batch_size
    }

    /// Whether the batch only keeps this rank in step with the others, and must not be counted.
    /// That happens when the last batch of a pass has fewer samples than there are ranks. After the
    /// step it also holds for a batch whose loss was not finite, if the learner skips those.
    pub fn is_filler(&self) -> bool {
        self.run.batch_size == Some(0)
    }

    /// The step's latest output. It is dropped when the next batch has been fetched.
    pub fn output(&self) -> Option<&'a O> {
        self.output
    }

    /// The engine's backend.
    pub fn backend(&self) -> &B {
        &self.run.backend
    }

    /// The link to the other ranks; a lone one unless the engine was given another.
    pub fn communicator(&self) -> &Communicator {
        &self.run.communicator
    }

    /// Random numbers that depend only on the run's seed, `purpose`, the rank, the epoch and the
    /// iteration. Asking twice at one point gives the same numbers.
    pub fn rng(&self, purpose: &str) -> Stream {
        let State { seed, epoch, iteration, .. } = self.run.state;
        Stream::new(seed, purpose, [self.run.communicator.rank() as u64, epoch, iteration])
    }

    /// The latest value of every metric. This does the device reads that have been put off, so
    /// call it only when the values are needed.
    pub fn metrics(&mut self) -> Result<&Metrics> {
        self.handlers.settle(&mut self.run.state)?;
        Ok(&self.run.state.metrics)
    }

    /// The latest value of one scalar metric; see [`metrics`](Self::metrics).
    pub fn metric(&mut self, name: &str) -> Result<Option<f64>> {
        Ok(self.metrics()?.scalar(name))
    }

    /// The error that an `ERROR` handler is called for.
    pub fn error(&self) -> Option<&'a Error> {
        self.call.error
    }
}

/// Steering the run. A request takes effect once all handlers of the current event have run, or
/// for the step, after those of `ITERATION_COMPLETED`. With several ranks, a request on one holds
/// for all, and takes effect between iterations.
impl<B, U, T, O> Cx<'_, B, U, T, O> {
    /// Ends the run: `TERMINATE` fires, then `COMPLETED`.
    pub fn terminate(&mut self) {
        self.run.requests.request_termination(Ending::WithEvent, None);
    }

    /// Ends the run, for a reason that messages and checkpoints repeat.
    pub fn terminate_because(&mut self, reason: impl Into<String>) {
        self.run.requests.request_termination(Ending::WithEvent, Some(reason.into()));
    }

    /// Ends the run without `COMPLETED`.
    pub fn terminate_skipping_completed(&mut self) {
        self.run.requests.request_termination(Ending::WithoutEvent, None);
    }

    /// Whether the end of the run has been requested.
    pub fn should_terminate(&self) -> bool {
        self.run.requests.terminate.is_some()
    }

    /// The reason that was given for ending the run, if any.
    pub fn termination_reason(&self) -> Option<&str> {
        self.run.requests.terminate.as_ref()?.reason.as_deref()
    }

    /// Ends the epoch: `TERMINATE_EPOCH` fires, the data is opened anew, and `EPOCH_COMPLETED`
    /// fires. Between epochs this does nothing.
    pub fn terminate_epoch(&mut self) {
        self.run.requests.terminate_epoch = Some(Ending::WithEvent);
    }

    /// Ends the epoch without `EPOCH_COMPLETED`.
    pub fn terminate_epoch_skipping_completed(&mut self) {
        self.run.requests.terminate_epoch = Some(Ending::WithoutEvent);
    }

    /// Pauses the run: `INTERRUPT` fires and `run` returns. The next `run` goes on from there.
    pub fn interrupt(&mut self) {
        self.run.requests.interrupt = true;
    }

    /// Asks for a snapshot at the next point that can be resumed from: after the handlers of
    /// `STARTED`, `ITERATION_COMPLETED` or `EPOCH_COMPLETED`, or at the end of the run. It is taken
    /// before any other request takes effect there.
    pub fn request_snapshot(&mut self) {
        self.run.requests.snapshot = true;
    }

    /// In an `ERROR` handler, drops the error instead of returning it. If it arose inside an epoch,
    /// that epoch ends and the run goes on. Otherwise the run ends without further events.
    ///
    /// Several ranks recover only from an error that all of them meet, with the same message.
    pub fn recover(&mut self) {
        self.run.requests.recover = true;
    }

    /// Replaces the current batch when this handler returns.
    pub fn set_batch(&mut self, batch: T) {
        self.run.new_batch = Some(batch);
    }

    /// Switches to other data, from its first batch, when this handler returns.
    pub fn set_data<Kind>(&mut self, data: impl IntoData<'static, T, Kind>) {
        self.run.new_data = Some(data.into_data());
        self.run.data_to_reopen = None;
    }

    /// Switches to other data when the engine next opens it, as it does after `DATA_EXHAUSTED`.
    pub fn set_data_for_next_pass<Kind>(&mut self, data: impl IntoData<'static, T, Kind>) {
        self.run.data_to_reopen = Some(data.into_data());
    }

    /// Publishes the value of a metric.
    pub fn set_metric(&mut self, name: &str, value: impl Into<Value>) {
        self.run.state.stamped_metrics().set(name, value);
    }

    /// Withdraws a metric that has no value now. Its name stays known.
    pub fn remove_metric(&mut self, name: &str) {
        self.run.state.metrics.remove(name);
    }

    /// Runs the handlers of a custom event at once. A handler that is running is passed over.
    pub fn fire(&mut self, event: Event) -> Result<()> {
        ensure!(!event.is_builtin(), "only the engine can fire `{event}`");
        let handlers = self.handlers;
        handlers.fire_nested(self, event)
    }

    /// Stops calling a handler or an attachment, at once. Returns whether it was attached.
    pub fn remove_handler(&mut self, handler: impl Into<HandlerId>) -> bool {
        self.handlers.disable(handler.into())
    }

    /// Stops calling the handler that is running. A resumed run has the handlers that its program
    /// attaches, and warns of one that the saved run had removed.
    pub fn remove_this_handler(&mut self) {
        if let Some(handler) = self.call.handler {
            self.handlers.disable(handler);
        }
    }
}

impl<B, U, T, O> fmt::Debug for Cx<'_, B, U, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cx").field("state", self.state()).finish_non_exhaustive()
    }
}
