use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use firebox_core::{Error, Persist, Result};
use firebox_events::{HandlerId, Trigger};

use crate::{Cx, Metrics, Outcome, Restored, Snapshot};

/// A handler with a name, a stage and, if it likes, state that checkpoints keep.
///
/// In one call of `run` the engine uses an attachment in this order: [`restore`](Self::restore),
/// a load of its [`state`](Self::state), [`resume`](Self::resume), [`start`](Self::start),
/// [`handle`](Self::handle) for each matching event, and [`finish`](Self::finish).
///
/// ```
/// use firebox_core::{Backend, Host, Persist, Result};
/// use firebox_engine::{Attachment, Cx, Engine, Limit};
/// use firebox_events::{ITERATION_COMPLETED, Trigger};
///
/// struct Count(u64);
///
/// impl<B: Backend, U, T, O> Attachment<B, U, T, O> for Count {
///     fn name(&self) -> String { "count".into() }
///     fn trigger(&self) -> Trigger { ITERATION_COMPLETED.into() }
///     fn state(&mut self) -> Option<&mut dyn Persist> { Some(&mut self.0) }
///     fn handle(&mut self, _: &mut Cx<'_, B, U, T, O>) -> Result<()> {
///         self.0 += 1;
///         Ok(())
///     }
/// }
///
/// let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
/// let count = engine.attach(Count(0))?;
/// engine.run([1, 2, 3], Limit::epochs(2))?;
/// assert_eq!(engine.attachment(count).unwrap().0, 6);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be attached to an engine with the state `{U}` and the output `{O}`",
    note = "an attachment must fit the engine's backend, state, batch and output",
    note = "a closure is added with `on`, a metric inside a `Measure`, and a logger with `Log::to`"
)]
#[allow(unused_variables, reason = "the defaults name their arguments for the docs")]
pub trait Attachment<B, U, T, O> {
    /// The name in snapshots and profiles. It must be unique within an engine, and stay the same
    /// from one version of a program to the next.
    fn name(&self) -> String;

    /// When [`handle`](Self::handle) is called. It is read once, on attaching.
    fn trigger(&self) -> Trigger;

    /// Its place among the handlers of an event. It is read once, on attaching.
    fn stage(&self) -> Stage {
        Stage::Handle
    }

    /// Gets the engine's backend, once, on attaching. An error refuses the attachment.
    fn bind(&mut self, backend: &B) -> Result<()> {
        Ok(())
    }

    /// An attachment that this one needs at another stage. It is added unless its name is taken.
    #[doc(hidden)]
    fn companion(&self) -> Result<Option<Boxed<B, U, T, O>>> {
        Ok(None)
    }

    /// Reacts to [`Cx::event`].
    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()>;

    /// Gets ready for a call of `run`, before its first event. [`Start::Fresh`] is the time to
    /// forget an earlier run. Requests to stop or save belong in a handler of `STARTED` instead.
    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        Ok(())
    }

    /// Is called once after each successful [`start`](Self::start), however `run` ends, short of a
    /// panic. After an error the other ranks may be elsewhere, so it must then use no collective.
    /// The error may be that of an earlier attachment's `finish`.
    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        Ok(())
    }

    /// Does the device reads that it has put off, and publishes what is new.
    ///
    /// The engine calls this when someone asks for [`Cx::metrics`], before a snapshot and at the
    /// end of a run. That may be at any time and on one rank only, so it must use no collective,
    /// and when it is called must not change any result.
    fn settle(&mut self, metrics: &mut Metrics) -> Result<()> {
        Ok(())
    }

    /// What a snapshot keeps of this attachment.
    fn state(&mut self) -> Option<&mut dyn Persist> {
        None
    }

    /// For a store of snapshots: the one to go on from, if any. It is asked before each run that
    /// does not continue an interrupt. The store loads the user's state itself, best in
    /// [`resume`](Self::resume), so that a snapshot which the engine refuses changes nothing.
    fn restore(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<Option<Restored>> {
        Ok(None)
    }

    /// Is called once the engine has accepted a snapshot and loaded the attachments' state: first on
    /// the store that gave it, and then on the others.
    fn resume(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        Ok(())
    }

    /// For a store of snapshots: takes one that [`Cx::request_snapshot`] asked for, on all ranks at
    /// once. It saves the user's state itself.
    fn keep(&mut self, cx: &mut Cx<'_, B, U, T, O>, snapshot: &Snapshot) -> Result<()> {
        Ok(())
    }

    /// For a store of snapshots: lets go of what [`restore`](Self::restore) took, such as a lock.
    /// It is the last call of each `run`, even of one that was refused or that panicked.
    fn release(&mut self) {}
}

/// The order of the handlers of one event. Within a stage they run as they were attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// Watches all the others, as a profiler does.
    Observe = 0,
    /// Completes the optimizer's work.
    Optimize = 10,
    /// Sets values for the step, as schedules do.
    Update = 20,
    /// Computes metrics from the outputs.
    Measure = 30,
    /// Runs an evaluation.
    Evaluate = 40,
    /// Plain handlers.
    Handle = 50,
    /// Acts on metrics, as early stopping does.
    Decide = 60,
    /// Shows and saves.
    Report = 70,
    /// Logs. It comes last, so that it learns of any other attachment's failure to finish.
    Log = 80,
}

/// How a call of `run` begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// From the beginning. An attachment that a restored snapshot does not know also gets this.
    Fresh,
    /// From where this engine stood: after an interrupt, a higher limit or loaded counters.
    Continued,
    /// From a snapshot, from which the attachment's state has been loaded.
    Restored,
}

/// Reads an attachment of type `A` back from its engine, or detaches it.
pub struct Handle<A> {
    pub(crate) id: HandlerId,
    pub(crate) attachment: PhantomData<fn() -> A>,
}

impl<A> Clone for Handle<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Handle<A> {}

impl<A> From<Handle<A>> for HandlerId {
    fn from(handle: Handle<A>) -> Self {
        handle.id
    }
}

impl<A> fmt::Debug for Handle<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.id).finish()
    }
}

/// An attachment as the engine holds it.
pub type Boxed<B, U, T, O> = Box<dyn AnyAttachment<B, U, T, O>>;

/// An attachment that can be downcast.
///
/// `Any` as a supertrait would demand `'static` of the user's state and the batch too.
pub trait AnyAttachment<B, U, T, O>: Attachment<B, U, T, O> {
    /// For a downcast by reference.
    fn as_any(&self) -> &dyn Any;
    /// For a downcast by value.
    fn into_any(self: Box<Self>) -> Box<dyn Any>;
}

impl<B, U, T, O, A: Attachment<B, U, T, O> + Any> AnyAttachment<B, U, T, O> for A {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
