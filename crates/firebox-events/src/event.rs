use std::fmt;
use std::hash::{Hash, Hasher};

/// A point in a run at which handlers are called.
///
/// Besides the built-in ones, a program can define its own and fire them from a step or a handler:
///
/// ```
/// use firebox_events::Event;
///
/// const CRITIC_UPDATED: Event = Event::custom("critic_updated");
/// let every_fifth = CRITIC_UPDATED.every(5);
/// ```
#[derive(Clone, Copy)]
pub struct Event {
    name: &'static str,
    counter: Counter,
    /// The place among the built-in events.
    index: Option<u8>,
}

/// The number that an event's filters read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counter {
    /// The run's epoch.
    Epoch,
    /// The run's iteration.
    Iteration,
    /// How often the event has been fired in this run, from 1.
    Firings,
    /// How many updates the run's learner has made.
    Update,
}

impl Event {
    /// An event of your own, whose filters count its firings. Events of one name are the same.
    pub const fn custom(name: &'static str) -> Self {
        Self::custom_counted_by(name, Counter::Firings)
    }

    /// An event of your own, whose filters read `counter`.
    pub const fn custom_counted_by(name: &'static str, counter: Counter) -> Self {
        Self { name, counter, index: None }
    }

    /// The name, such as `epoch_completed`.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// The number that this event's filters read.
    pub const fn counter(self) -> Counter {
        self.counter
    }

    /// Whether the engine fires this event itself.
    pub const fn is_builtin(self) -> bool {
        self.index.is_some()
    }

    pub(crate) const fn builtin_index(self) -> Option<u8> {
        self.index
    }

    /// A fetch that leads to no iteration is followed by another under the same number.
    #[inline]
    pub(crate) fn may_repeat_its_count(self) -> bool {
        self == builtin::GET_BATCH_STARTED || self == builtin::GET_BATCH_COMPLETED
    }
}

impl PartialEq for Event {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && (self.is_builtin() || self.name == other.name)
    }
}

impl Eq for Event {}

impl Hash for Event {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// The events that the engine fires.
pub mod builtin {
    use super::Counter::{self, Epoch, Firings, Iteration, Update};
    use super::Event;

    const fn event(index: u8, name: &'static str, counter: Counter) -> Event {
        Event { name, counter, index: Some(index) }
    }

    /// The run begins. Filters read the epoch.
    pub const STARTED: Event = event(0, "started", Epoch);
    /// An epoch begins. Filters read its number, from 1.
    pub const EPOCH_STARTED: Event = event(1, "epoch_started", Epoch);
    /// A batch is about to be fetched. Filters read the previous iteration.
    pub const GET_BATCH_STARTED: Event = event(2, "get_batch_started", Iteration);
    /// A batch has been fetched. Filters read the previous iteration.
    pub const GET_BATCH_COMPLETED: Event = event(3, "get_batch_completed", Iteration);
    /// The data ran out and is about to be opened again.
    pub const DATA_EXHAUSTED: Event = event(4, "data_exhausted", Firings);
    /// The step is about to run. Filters read the iteration, from 1 and across epochs.
    pub const ITERATION_STARTED: Event = event(5, "iteration_started", Iteration);
    /// The step has run. Filters read the iteration.
    pub const ITERATION_COMPLETED: Event = event(6, "iteration_completed", Iteration);
    /// An epoch has ended. Filters read its number.
    pub const EPOCH_COMPLETED: Event = event(7, "epoch_completed", Epoch);
    /// The run has ended. Filters read the epoch.
    pub const COMPLETED: Event = event(8, "completed", Epoch);
    /// The run is ending on request, or in mid-epoch at a limit of iterations or updates.
    pub const TERMINATE: Event = event(9, "terminate", Firings);
    /// The epoch is ending on request.
    pub const TERMINATE_EPOCH: Event = event(10, "terminate_epoch", Firings);
    /// The run is pausing on request.
    pub const INTERRUPT: Event = event(11, "interrupt", Firings);
    /// The step, a handler or the data failed.
    pub const ERROR: Event = event(12, "error", Firings);
    /// A snapshot is about to be taken. An error from a handler prevents it.
    pub const SNAPSHOT_STARTED: Event = event(13, "snapshot_started", Iteration);
    /// The engine's learner has updated its model. Filters read the updates of the run, from 1.
    ///
    /// It fires within the event that closes the iteration, the epoch or the run: after that
    /// event's metrics, and before its validations and plain handlers.
    pub const UPDATE_COMPLETED: Event = event(14, "update_completed", Update);
}
