use std::any::{Any, type_name};
use std::cell::Ref;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::Location;
use std::path::Path;

use firebox_core::{Backend, BoxError, Context, Error, Result, ensure};
use firebox_dist::Communicator;
use firebox_events::internal::Registry;
use firebox_events::{HandlerId, Trigger};

use crate::data::reader::DataReader;
use crate::handler::attachment::Boxed;
use crate::handler::context::Run;
use crate::handler::registry::{Body, CxParts, Handler, attachments};
use crate::state::heartbeat::Heartbeat;
use crate::state::loop_state::{LoopState, Phase};
use crate::state::requests::{Ending, Requests};
use crate::{Attachment, Counters, Cx, Handle, IntoData, Limit, Outcome, Stage, State};

type Step<'e, B, U, T, O> = Box<dyn FnMut(&mut Cx<'_, B, U, T, O>, &T) -> Result<O, BoxError> + 'e>;

/// Runs a step over data, and calls handlers around it.
///
/// The engine owns the user's state `U` and lends it to the step and to each handler in turn. `B`
/// is the backend, `T` the batch and `O` the step's output. `'e` is how long the closures and the
/// data may borrow.
///
/// ```text
/// STARTED
///   for each epoch:        EPOCH_STARTED
///     for each iteration:    GET_BATCH_STARTED, fetch, GET_BATCH_COMPLETED,
///                            ITERATION_STARTED, step, ITERATION_COMPLETED
///                            UPDATE_COMPLETED, if a learner has made one
///                          EPOCH_COMPLETED
/// COMPLETED
/// ```
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit, Outcome};
///
/// let mut engine = Engine::new(Host::new(), 0, |cx, batch: &u32| {
///     *cx.user += batch;
///     Ok(batch * 10)
/// });
/// assert_eq!(engine.run([1, 2, 3], Limit::epochs(2))?, Outcome::Finished);
/// assert_eq!((*engine.user(), engine.output()), (12, Some(&30)));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Engine<'e, B, U, T, O> {
    pub(crate) step: Step<'e, B, U, T, O>,
    pub(crate) handlers: Registry<Handler<'e, B, U, T, O>>,
    pub(crate) parts: CxParts<B, U, T, O>,
    pub(crate) reader: DataReader<'e, T>,
    pub(crate) at: LoopState,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) settings: Settings,
}

pub(crate) struct Settings {
    pub(crate) reseeds: bool,
    /// Whether the program gave one. Without one, a process that has other ranks refuses to run.
    pub(crate) has_communicator: bool,
    /// Whether there are other ranks, which take every step together with this one.
    pub(crate) in_lockstep: bool,
    /// Whether the end of the data ends the epoch, however long that was meant to be.
    pub(crate) makes_one_pass: bool,
}

/// Setting up.
impl<'e, B: Backend, U, T, O> Engine<'e, B, U, T, O> {
    /// An engine that calls `step` with each batch.
    ///
    /// The step must take the context and the batch:
    ///
    /// ```compile_fail,E0593
    /// firebox_engine::Engine::new(firebox_core::Host::new(), (), |batch: &u8| Ok(()));
    /// ```
    ///
    /// And nothing else:
    ///
    /// ```compile_fail,E0593
    /// firebox_engine::Engine::new(firebox_core::Host::new(), (), |cx, batch: &u8, more| Ok(()));
    /// ```
    pub fn new(
        backend: B,
        user: U,
        step: impl FnMut(&mut Cx<'_, B, U, T, O>, &T) -> Result<O, BoxError> + 'e,
    ) -> Self {
        let run = Run {
            backend,
            communicator: Communicator::lone(),
            state: State::new(type_name::<T>(), type_name::<O>()),
            requests: Requests::default(),
            batch_size: None,
            new_batch: None,
            new_data: None,
            data_to_reopen: None,
            identity: None,
            hyperparams: BTreeMap::new(),
            row_extras: BTreeMap::new(),
            trains_nothing: false,
            has_update_counter: false,
        };
        Self {
            step: Box::new(step),
            handlers: Registry::new(),
            parts: CxParts { user, run, batch: None, output: None },
            reader: DataReader::default(),
            at: LoopState::default(),
            heartbeat: Heartbeat::of_this_thread(),
            settings: Settings {
                reseeds: true,
                has_communicator: false,
                in_lockstep: false,
                makes_one_pass: false,
            },
        }
    }

    /// Sets the seed from which the data's order and all randomness in the run derive. It is 0 by
    /// default.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.parts.run.state.seed = seed;
        self
    }

    /// Leaves the backend's generator alone.
    ///
    /// By default the engine seeds it before each fetch and step and around each epoch, so that
    /// neither an evaluation nor a resume changes what a step draws. With kernel fusion, seeding
    /// waits for the device's queue.
    #[must_use]
    pub fn without_reseeding(mut self) -> Self {
        self.settings.reseeds = false;
        self
    }

    /// Makes this engine one of several ranks, which take every step together. An error that its
    /// run returns also ends the runs of the others.
    #[must_use]
    pub fn with_communicator(mut self, communicator: Communicator) -> Self {
        self.join(communicator.size() > 1, communicator);
        self
    }

    pub(crate) fn join(&mut self, in_lockstep: bool, communicator: Communicator) {
        self.parts.run.communicator = communicator;
        self.settings.has_communicator = true;
        self.settings.in_lockstep = in_lockstep;
    }

    /// Calls `handler` whenever `trigger` matches. Fails if a filter is zero.
    #[track_caller]
    pub fn on(
        &mut self,
        trigger: impl Into<Trigger>,
        handler: impl FnMut(&mut Cx<'_, B, U, T, O>) -> Result<(), BoxError> + 'e,
    ) -> Result<HandlerId> {
        let caller = Location::caller();
        let file = Path::new(caller.file()).file_name().unwrap_or_default();
        let name = format!("handler {}:{}", file.display(), caller.line());
        self.add(
            &trigger.into(),
            Stage::Handle,
            Handler { name, body: Body::Plain(Box::new(handler)) },
        )
    }

    /// Like [`on`](Self::on), but `handler` runs only in the process with the given rank. A
    /// collective in it is an error, and so is a rank that the job does not have.
    #[track_caller]
    pub fn on_rank(
        &mut self,
        rank: usize,
        trigger: impl Into<Trigger>,
        mut handler: impl FnMut(&mut Cx<'_, B, U, T, O>) -> Result<(), BoxError> + 'e,
    ) -> Result<HandlerId> {
        self.on(trigger, move |cx| {
            cx.communicator().clone().rank_call(rank, || handler(cx))?.unwrap_or(Ok(()))
        })
    }

    /// Adds an attachment. Fails if its name is taken, a filter is zero or its settings are bad.
    pub fn attach<A: Attachment<B, U, T, O> + Any>(&mut self, attachment: A) -> Result<Handle<A>> {
        Ok(Handle { id: self.attach_boxed(Box::new(attachment))?, attachment: PhantomData })
    }

    fn attach_boxed(&mut self, mut attachment: Boxed<B, U, T, O>) -> Result<HandlerId> {
        let (name, trigger, stage) = (attachment.name(), attachment.trigger(), attachment.stage());
        ensure!(self.is_free(&name), "this engine already has an attachment named `{name}`");
        attachment.bind(&self.parts.run.backend).context(|| format!("cannot attach `{name}`"))?;
        if let Some(companion) = attachment.companion()?.filter(|it| self.is_free(&it.name())) {
            self.attach_boxed(companion)?;
        }
        self.add(&trigger, stage, Handler { name, body: Body::Attached(attachment) })
    }

    fn is_free(&self, name: &str) -> bool {
        attachments(&self.handlers).all(|other| *other.name != name)
    }

    /// Like [`attach`](Self::attach), for a chain of calls that needs no handle.
    pub fn with(mut self, attachment: impl Attachment<B, U, T, O> + Any) -> Result<Self> {
        self.attach(attachment)?;
        Ok(self)
    }

    fn add(
        &mut self,
        trigger: &Trigger,
        stage: Stage,
        handler: Handler<'e, B, U, T, O>,
    ) -> Result<HandlerId> {
        let name = handler.name.clone();
        self.handlers
            .add(trigger, stage as u8, handler)
            .context(|| format!("cannot attach `{name}`"))
    }

    /// Removes a handler or an attachment. Returns whether it was attached.
    pub fn remove_handler(&mut self, handler: impl Into<HandlerId>) -> bool {
        let id = handler.into();
        let was_attached = self.handlers.disable(id);
        self.handlers.remove(id);
        was_attached
    }

    /// Reads an attachment back, unless it has been detached.
    pub fn attachment<A: Any>(&self, handle: Handle<A>) -> Option<impl Deref<Target = A>> {
        let attachment =
            Ref::filter_map(self.handlers.get(handle.id)?, |handler| match &handler.body {
                Body::Attached(attachment) => attachment.as_any().downcast_ref(),
                Body::Plain(_) => None,
            });
        attachment.ok()
    }

    /// Removes an attachment and hands it back.
    pub fn detach<A: Any>(&mut self, handle: Handle<A>) -> Option<A> {
        match self.handlers.remove(handle.id)?.body {
            Body::Attached(attachment) => attachment.into_any().downcast().ok().map(|a| *a),
            Body::Plain(_) => None,
        }
    }
}

/// Running.
impl<'e, B: Backend, U, T, O> Engine<'e, B, U, T, O> {
    /// Runs the step over `data` up to `limit`.
    ///
    /// | The engine is | `run` |
    /// |---|---|
    /// | new, reset, or at its limit | starts over |
    /// | short of its limit, which `limit` may raise | keeps the counters and begins a new epoch |
    /// | interrupted | goes on where it paused, with the data that it had |
    ///
    /// If an attachment has a checkpoint, the run goes on from that instead.
    ///
    /// # Errors
    ///
    /// A [`Refusal`](crate::Refusal) fires no event and leaves the user's state as it was. An error
    /// from the step, a handler or the data is returned unless an `ERROR` handler recovers from it.
    ///
    /// What is not data does not compile:
    ///
    /// ```compile_fail,E0277
    /// # use firebox_engine::{Engine, Limit};
    /// let mut engine = Engine::new(firebox_core::Host::new(), (), |_, _: &u8| Ok(()));
    /// engine.run(|| (), Limit::epochs(1));
    /// ```
    pub fn run<Kind>(&mut self, data: impl IntoData<'e, T, Kind>, limit: Limit) -> Result<Outcome> {
        self.launch(Some(data.into_data()), limit)
    }

    /// Like [`run`](Self::run), with the data of the run before.
    pub fn run_again(&mut self, limit: Limit) -> Result<Outcome> {
        if !self.reader.has_data() {
            return Err(Error::new(
                "this engine has not run yet, so it has no data to run on again",
            ));
        }
        self.launch(None, limit)
    }

    /// Makes the next run start over, even after an interrupt, unless it finds a checkpoint. The
    /// user's state stays as it is. Each fold of a cross-validation needs a folder of its own.
    pub fn reset(&mut self) {
        self.parts.run.state.bound = None;
        self.parts.run.state.epoch_length = None;
        self.at = LoopState::default();
        self.release();
    }

    /// Requests the end of an interrupted run, which the next `run` then brings about.
    pub fn terminate(&mut self) {
        self.parts.run.requests.request_termination(Ending::WithEvent, None);
        // Ranks must first agree on it, which they do at the next check.
        if self.at.is_paused && !self.settings.in_lockstep {
            self.at.phase = Phase::Terminate;
        }
    }

    /// Whether the end of the run has been requested. It can still be read after the run.
    pub fn should_terminate(&self) -> bool {
        self.parts.run.requests.terminate.is_some()
    }

    /// The reason that was given for ending the run, if any.
    pub fn termination_reason(&self) -> Option<&str> {
        self.parts.run.requests.terminate.as_ref()?.reason.as_deref()
    }

    /// The bare counters and limit. A checkpoint holds much more, and resumes exactly.
    pub fn counters(&self) -> Counters {
        Counters::of(self.state())
    }

    /// Makes the next run go on from `counters`, with the data from its first batch. In mid-epoch,
    /// the first epoch is shorter by the iterations already counted.
    ///
    /// # Errors
    ///
    /// A [`Refusal`](crate::Refusal) if the counters have no limit or are past it, if the limit is
    /// zero, or if they count epochs without an epoch length.
    pub fn load_counters(&mut self, counters: Counters) -> Result<()> {
        counters.apply(&mut self.parts.run.state).map_err(Error::new)?;
        self.parts.run.requests = Requests::default();
        self.at = LoopState::default();
        self.release();
        Ok(())
    }

    pub(crate) fn release(&mut self) {
        self.reader.close();
        self.parts.batch = None;
    }
}

/// Reading the engine.
impl<B, U, T, O> Engine<'_, B, U, T, O> {
    /// The counters, limits, times and metrics.
    pub fn state(&self) -> &State {
        &self.parts.run.state
    }

    /// The step's latest output.
    pub fn output(&self) -> Option<&O> {
        self.parts.output.as_ref()
    }

    /// The user's state.
    pub fn user(&self) -> &U {
        &self.parts.user
    }

    /// The user's state, to change between runs.
    pub fn user_mut(&mut self) -> &mut U {
        &mut self.parts.user
    }

    /// Gives the user's state back.
    pub fn into_user(self) -> U {
        self.parts.user
    }
}

impl<B, U, T, O> fmt::Debug for Engine<'_, B, U, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("state", self.state()).finish_non_exhaustive()
    }
}
