//! A case as it is stored, and what its parts are in firebox's terms.

use anyhow::{Result, anyhow, bail};
use firebox::events::{self, Event, Trigger};
use firebox::{Counters, Data, Limit};
use serde::Deserialize;

/// `None` is what the step gets when there is no data.
pub(super) type Batch = Option<i64>;

pub(super) const CUSTOM: Event = Event::custom("custom");

/// Each event with its code in a trace.
pub(super) const EVENTS: [(Event, &str); 14] = [
    (events::STARTED, "S"),
    (events::EPOCH_STARTED, "ES"),
    (events::GET_BATCH_STARTED, "GS"),
    (events::GET_BATCH_COMPLETED, "GC"),
    (events::DATA_EXHAUSTED, "DX"),
    (events::ITERATION_STARTED, "IS"),
    (events::ITERATION_COMPLETED, "IC"),
    (events::EPOCH_COMPLETED, "EC"),
    (events::COMPLETED, "C"),
    (events::TERMINATE, "T"),
    (events::TERMINATE_EPOCH, "TE"),
    (events::INTERRUPT, "I"),
    (events::ERROR, "X"),
    (CUSTOM, "U"),
];

#[derive(Deserialize)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) data: Batches,
    pub(super) fail_at: Option<u64>,
    pub(super) handlers: Vec<Handler>,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Batches {
    None,
    List(Span),
    Stream(Span),
    OneShot(Span),
    Infinite {
        #[serde(default)]
        first: i32,
    },
}

/// The types are narrow so that no sum of them overflows a [`Batch`].
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Span {
    #[serde(default)]
    first: i32,
    len: u32,
}

impl Batches {
    pub(super) fn data(self) -> Data<'static, Batch> {
        let of = |Span { first, len }| (first.into()..i64::from(first) + i64::from(len)).map(Some);
        match self {
            Self::None => Data::none(),
            Self::List(span) => firebox::IntoData::into_data(of(span)),
            Self::Stream(span) => Data::stream(move || of(span)),
            Self::OneShot(span) => Data::once(of(span)),
            Self::Infinite { first } => Data::once((first.into()..).map(Some)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Handler {
    on: Vec<Member>,
    #[serde(rename = "do")]
    pub(super) actions: Vec<Action>,
    pub(super) data: Option<Batches>,
}

impl Handler {
    pub(super) fn trigger(&self) -> Result<Trigger> {
        self.on.iter().try_fold(Trigger::never(), |union, member| Ok(union | member.trigger()?))
    }

    pub(super) fn hears_errors(&self) -> bool {
        self.on.iter().any(|member| member.event == events::ERROR.name())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Member {
    event: String,
    once: Option<Vec<u64>>,
    every: Option<u64>,
    after: Option<u64>,
    before: Option<u64>,
}

impl Member {
    fn trigger(&self) -> Result<Trigger> {
        let known = EVENTS.iter().find(|(event, _)| event.name() == self.event);
        let &(event, _) = known.ok_or_else(|| anyhow!("there is no event `{}`", self.event))?;
        let trigger = self.once.clone().into_iter().fold(event.into(), Trigger::once_each);
        let trigger = self.every.into_iter().fold(trigger, Trigger::every);
        let trigger = self.after.into_iter().fold(trigger, Trigger::after);
        Ok(self.before.into_iter().fold(trigger, Trigger::before))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Terminate,
    TerminateSkip,
    TerminateEpoch,
    TerminateEpochSkip,
    Interrupt,
    SetData,
    ReplaceSource,
    AlterBatch,
    Remove,
    Fire,
    Fail,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Step {
    Run {
        #[serde(flatten)]
        limits: Limits,
        data: Option<Batches>,
        expect: Run,
    },
    Reset,
    Detach {
        handler: usize,
    },
    Load {
        state: State,
        expect: Loaded,
    },
    Reload {
        expect: Loaded,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Limits {
    epoch_length: Option<u64>,
    max_epochs: Option<u64>,
    max_iters: Option<u64>,
}

impl Limits {
    pub(super) fn limit(self) -> Result<Limit> {
        let limit = match (self.max_epochs, self.max_iters) {
            (Some(_), Some(_)) => bail!("it has both `max_epochs` and `max_iters`"),
            (Some(epochs), None) => Limit::epochs(epochs),
            (None, Some(iterations)) => Limit::iterations(iterations),
            (None, None) => Limit::default(),
        };
        Ok(self.epoch_length.into_iter().fold(limit, Limit::epoch_length))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct State {
    epoch: Option<u64>,
    iteration: Option<u64>,
    #[serde(flatten)]
    limits: Limits,
}

impl State {
    pub(super) fn of(state: &firebox::State) -> Self {
        let limits = Limits {
            epoch_length: state.epoch_length(),
            max_epochs: state.max_epochs(),
            max_iters: state.max_iterations(),
        };
        Self { epoch: Some(state.epoch()), iteration: Some(state.iteration()), limits }
    }

    pub(super) fn counters(self) -> Result<Counters> {
        match (self.iteration, self.epoch) {
            (Some(iteration), _) => Ok(Counters::at_iteration(iteration, self.limits.limit()?)),
            (None, Some(epoch)) => Ok(Counters::at_epoch(epoch, self.limits.limit()?)),
            (None, None) => bail!("the state has neither `iteration` nor `epoch`"),
        }
    }
}

/// What a `run` must show.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    pub(super) outcome: String,
    pub(super) state: State,
    /// The outer `None` is a missing key, the inner one `null`.
    #[serde(default, deserialize_with = "present")]
    pub(super) output: Option<Option<u64>>,
    pub(super) warnings: usize,
    pub(super) trace: String,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(value).map(Some)
}

/// What a `load` or a `reload` must show.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loaded {
    pub(super) state: State,
}
