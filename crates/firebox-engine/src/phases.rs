//! The loop as a state machine, so that it can pause anywhere and be saved between iterations.

use firebox_core::{Backend, Context, Error, Result, bail, scope};
use firebox_events::Event;
use firebox_events::builtin::*;
use serde::{Deserialize, Serialize};

use crate::cx::Call;
use crate::limit::Bound;
use crate::random::device_seed;
use crate::requests::{Ending, Requests, Termination};
use crate::{Engine, Outcome, Position, State};

/// Under an iteration limit nothing else ends a run whose data has dried up. A few empty epochs
/// are let through, because a handler may yet bring new data.
const MAX_EMPTY_EPOCHS: u32 = 16;

/// What the loop does next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Start,
    NextEpoch,
    BeginEpoch,
    OpenData,
    AnnounceFetch,
    Fetch,
    Refetch,
    BeginIteration,
    Step,
    EndIteration,
    CutEpoch,
    EndEpoch,
    Terminate,
    Complete,
}

impl Phase {
    fn is_in_epoch(self) -> bool {
        !matches!(self, Self::Start | Self::NextEpoch | Self::Terminate | Self::Complete)
    }

    /// Whether a recovered error here ends only the epoch.
    fn is_in_inner_loop(self) -> bool {
        use Phase::*;
        matches!(self, AnnounceFetch | Fetch | Refetch | BeginIteration | Step | EndIteration)
    }

    fn boundary(self) -> Option<Boundary> {
        match self {
            Self::NextEpoch => Some(Boundary::Epoch),
            Self::EndIteration => Some(Boundary::Iteration),
            _ => None,
        }
    }
}

/// A point with no work half done, where a snapshot can be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Boundary {
    /// Between epochs.
    #[default]
    Epoch,
    /// After an iteration; the epoch's closing event is still owed.
    Iteration,
}

/// Where the loop stands.
#[derive(Debug, Default)]
pub(crate) struct Loop {
    pub(crate) phase: Phase,
    pub(crate) is_paused: bool,
    /// The run before was terminated, so the next epoch is not shortened.
    pub(crate) owes_whole_epoch: bool,
    /// Where a restored run goes on after `STARTED`, and what had been requested there.
    pub(crate) restored: Option<(Boundary, Requests)>,
    /// The latest boundary that was passed.
    boundary: Boundary,
    /// Iterations of the first epoch that an earlier run has done.
    head_start: u64,
    empty_epochs: u32,
}

impl Loop {
    /// Goes on from bare counters.
    pub(crate) fn continuing(after_terminate: bool, state: &State) -> Self {
        let length = state.epoch_length.filter(|_| !after_terminate);
        let head_start = length.and_then(|length| state.iteration.checked_rem(length)).unwrap_or(0);
        Self { owes_whole_epoch: after_terminate, head_start, ..Self::default() }
    }

    pub(crate) fn restoring(boundary: Boundary, requests: Requests) -> Self {
        Self { restored: Some((boundary, requests)), ..Self::default() }
    }
}

/// How one phase ends.
enum Flow {
    Go(Phase),
    /// Act on any request, and otherwise go on to the phase.
    Check(Phase),
    Return(Outcome),
}

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    pub(crate) fn drive(&mut self) -> Result<Outcome> {
        if self.at.is_paused {
            self.lent.run.state.resume_clocks(self.at.phase.is_in_epoch());
        }
        loop {
            let error = match self.run_phases() {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            self.offer_to_handlers(error)?;
            if !self.at.phase.is_in_inner_loop() {
                return Ok(Outcome::Recovered);
            }
            self.at.phase = Phase::EndEpoch;
        }
    }

    fn run_phases(&mut self) -> Result<Outcome> {
        let mut epoch_span = None;
        loop {
            if self.at.phase.is_in_epoch() != epoch_span.is_some() {
                let enter = || tracing::info_span!("epoch", epoch = self.state().epoch).entered();
                epoch_span = epoch_span.is_none().then(enter);
            }
            let mut flow = self.advance()?;
            if let Flow::Check(next) = flow {
                self.at.phase = next;
                flow = self.check()?;
            }
            match flow {
                Flow::Go(next) | Flow::Check(next) => self.at.phase = next,
                Flow::Return(outcome) => return Ok(outcome),
            }
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<Flow> {
        match self.at.phase {
            Phase::Start => self.start(),
            Phase::NextEpoch => self.next_epoch(),
            Phase::BeginEpoch => self.begin_epoch(),
            Phase::OpenData => self.open_data(),
            Phase::AnnounceFetch => self.announce_fetch(),
            Phase::Fetch => self.fetch(),
            Phase::Refetch => self.reopen_data().and_then(|()| self.fetch()),
            Phase::BeginIteration => self.begin_iteration(),
            Phase::Step => self.step(),
            Phase::EndIteration => Ok(self.end_iteration()),
            Phase::CutEpoch => self.cut_epoch(),
            Phase::EndEpoch => self.end_epoch(),
            Phase::Terminate => self.fire(TERMINATE).map(|()| Flow::Go(Phase::Complete)),
            Phase::Complete => self.complete(),
        }
    }

    fn start(&mut self) -> Result<Flow> {
        self.hooks.forget_matches();
        self.lent.run.requests = Requests::default();
        self.lent.run.state.start_clocks();
        let (boundary, requests) = self.at.restored.take().unwrap_or_default();
        if boundary == Boundary::Iteration {
            self.lent.run.state.epoch_clock.restart();
        }
        self.lent.run.requests = requests;
        self.reseed();
        self.fire(STARTED)?;
        Ok(Flow::Check(match boundary {
            Boundary::Epoch => Phase::NextEpoch,
            Boundary::Iteration => Phase::EndIteration,
        }))
    }

    fn next_epoch(&mut self) -> Result<Flow> {
        self.at.boundary = Boundary::Epoch;
        // Ranks act on a request only once they have agreed on it, at a check.
        if self.state().is_done() || self.should_terminate() && !self.settings.in_lockstep {
            return Ok(Flow::Go(Phase::Complete));
        }
        let state = &mut self.lent.run.state;
        if let Some(Bound::Iterations(limit)) = state.bound
            && self.at.empty_epochs >= MAX_EMPTY_EPOCHS
        {
            let point = state.point();
            bail!(
                "{MAX_EMPTY_EPOCHS} epochs in a row had no batch at {point}, short of {limit} iterations"
            );
        }
        self.at.empty_epochs += 1;
        state.epoch += 1;
        state.iteration_in_epoch = std::mem::take(&mut self.at.head_start);
        state.epoch_clock.restart();
        Ok(Flow::Go(Phase::BeginEpoch))
    }

    fn begin_epoch(&mut self) -> Result<Flow> {
        self.reseed();
        self.fire(EPOCH_STARTED)?;
        Ok(Flow::Check(Phase::OpenData))
    }

    fn open_data(&mut self) -> Result<Flow> {
        self.at.owes_whole_epoch = false;
        if !self.feed.is_open() {
            self.reopen_data()?;
        }
        Ok(Flow::Go(Phase::AnnounceFetch))
    }

    fn reopen_data(&mut self) -> Result<()> {
        let _scope = scope::enter(scope::DATA);
        self.feed.open_next_pass(self.first_position())?;
        self.lent.run.state.data = self.feed.identity();
        Ok(())
    }

    #[inline]
    fn announce_fetch(&mut self) -> Result<Flow> {
        self.lent.batch = None;
        self.fire_if_there_is_data(GET_BATCH_STARTED, Phase::Fetch)
    }

    #[inline]
    fn fetch(&mut self) -> Result<Flow> {
        self.reseed();
        let batch = {
            let _scope = scope::enter(scope::DATA);
            self.feed.next()
        };
        let batch =
            batch.context(|| format!("cannot fetch a batch after {}", self.state().point()))?;
        let Some(batch) = batch else { return self.run_out() };
        self.lent.batch = Some(batch);
        self.lent.run.batch_size = self.feed.batch_size();
        self.lent.output = None;
        self.fire_if_there_is_data(GET_BATCH_COMPLETED, Phase::BeginIteration)
    }

    #[cold]
    fn run_out(&mut self) -> Result<Flow> {
        let is_shard = self.lent.run.communicator.size() > 1 && !self.settings.in_lockstep;
        let state = &mut self.lent.run.state;
        if state.epoch_length.is_none_or(|length| length == 0) {
            state.epoch_length = Some(state.iteration_in_epoch);
            if state.iteration_in_epoch == 0 && !is_shard {
                tracing::warn!("the data has no batch for epoch {}", state.epoch);
            }
            self.meet("the end of the data")?;
        } else if self.at.phase == Phase::Fetch {
            self.fire(DATA_EXHAUSTED)?;
            return Ok(Flow::Check(Phase::Refetch));
        } else if !state.is_done() {
            tracing::warn!(
                "the data ran out at {} and is still empty when opened again",
                state.point()
            );
        }
        Ok(Flow::Go(Phase::EndEpoch))
    }

    #[inline]
    fn begin_iteration(&mut self) -> Result<Flow> {
        // The limit may have been lowered during an interrupt.
        if self.state().is_at_iteration_limit() {
            return Ok(self.stop_at_limit());
        }
        self.at.empty_epochs = 0;
        self.lent.run.state.iteration += 1;
        self.lent.run.state.iteration_in_epoch += 1;
        self.fire(ITERATION_STARTED)?;
        Ok(Flow::Check(Phase::Step))
    }

    #[inline]
    fn step(&mut self) -> Result<Flow> {
        self.reseed();
        let output = {
            let _span = tracing::trace_span!("step", iteration = self.state().iteration).entered();
            let _scope = scope::enter(scope::STEP);
            let mut cx = self.lent.cx(&self.hooks, Call::default());
            let Some(batch) = cx.batch else { bail!("the step has no batch") };
            (self.step)(&mut cx, batch)
        };
        self.apply_changes()?;
        let output = output.context(|| format!("the step failed at {}", self.state().point()))?;
        self.lent.output = Some(output);
        self.fire(ITERATION_COMPLETED)?;
        Ok(Flow::Check(Phase::EndIteration))
    }

    #[inline]
    fn end_iteration(&mut self) -> Flow {
        self.at.boundary = Boundary::Iteration;
        let state = self.state();
        if state.epoch_length.is_some_and(|length| (1..=state.iteration_in_epoch).contains(&length))
        {
            Flow::Go(Phase::EndEpoch)
        } else if state.is_at_iteration_limit() {
            self.stop_at_limit()
        } else {
            Flow::Go(Phase::AnnounceFetch)
        }
    }

    fn stop_at_limit(&mut self) -> Flow {
        self.lent.run.requests.terminate = Some(Termination::AT_LIMIT);
        Flow::Go(Phase::Terminate)
    }

    fn cut_epoch(&mut self) -> Result<Flow> {
        self.fire(TERMINATE_EPOCH)?;
        self.reopen_data()?;
        Ok(Flow::Go(Phase::EndEpoch))
    }

    fn end_epoch(&mut self) -> Result<Flow> {
        if self.lent.run.requests.terminate_epoch.take() != Some(Ending::WithoutEvent) {
            self.reseed();
            self.fire(EPOCH_COMPLETED)?;
        }
        let state = &mut self.lent.run.state;
        state.epoch_clock.stop();
        tracing::debug!(time = ?state.epoch_clock.read(), "epoch {} completed", state.epoch);
        Ok(Flow::Check(Phase::NextEpoch))
    }

    fn complete(&mut self) -> Result<Flow> {
        self.agree()?;
        let termination = self.lent.run.requests.terminate.as_ref();
        if termination.is_none_or(|termination| termination.ending == Ending::WithEvent) {
            self.reseed();
            self.fire(COMPLETED)?;
        }
        self.agree()?;
        let outcome = match &self.lent.run.requests.terminate {
            Some(termination) if !termination.is_at_limit => Outcome::Terminated,
            _ => Outcome::Finished,
        };
        self.take_requested_snapshot(self.at.boundary, Some(outcome))?;
        tracing::debug!(?outcome, "the run ended at {}", self.state().point());
        Ok(Flow::Return(outcome))
    }

    /// Acts on the first pending request, before `self.at.phase` begins.
    #[inline]
    fn check(&mut self) -> Result<Flow> {
        if self.lent.run.requests.is_empty() && !self.settings.in_lockstep {
            return Ok(Flow::Go(self.at.phase));
        }
        self.act_on_requests()
    }

    #[cold]
    fn act_on_requests(&mut self) -> Result<Flow> {
        let next = self.at.phase;
        // Ranks agree once an iteration, not at each of its four checks.
        if self.settings.in_lockstep && next.boundary().is_none() && next != Phase::OpenData {
            return Ok(Flow::Go(next));
        }
        self.agree()?;
        if next == Phase::NextEpoch && self.lent.run.requests.terminate_epoch.take().is_some() {
            tracing::warn!("there is no epoch to terminate between epochs");
        }
        if let Some(boundary) = next.boundary() {
            let requests = &self.lent.run.requests;
            let pauses = requests.terminate.is_none() && requests.interrupt;
            self.take_requested_snapshot(boundary, pauses.then_some(Outcome::Interrupted))?;
        }
        let requests = &self.lent.run.requests;
        if requests.terminate.is_some() {
            Ok(Flow::Go(Phase::Terminate))
        } else if requests.terminate_epoch.is_some() {
            Ok(Flow::Go(Phase::CutEpoch))
        } else if requests.interrupt {
            self.fire(INTERRUPT)?;
            self.lent.run.requests.interrupt = false;
            Ok(Flow::Return(Outcome::Interrupted))
        } else {
            Ok(Flow::Go(next))
        }
    }

    /// Returns the error unless an `ERROR` handler recovers from it.
    fn offer_to_handlers(&mut self, error: Error) -> Result<()> {
        self.lent.run.requests.recover = false;
        let count = self.lent.run.state.note_firing(ERROR);
        let mut result = Ok(());
        // Each may have to clean up, so one that fails does not stop the others.
        for (id, mut hook) in self.hooks.matching(ERROR, count) {
            let call = Call { handler: Some(id), event: Some((ERROR, count)), error: Some(&error) };
            let handled = hook.handle(ERROR, &mut self.lent.cx(&self.hooks, call));
            let applied = self.feed.apply_changes(&mut self.lent, self.settings.in_lockstep);
            result = result.and(handled).and(applied);
        }
        if let Err(second) = result {
            return Err(error.context(format!("{second}, while handling this")));
        }
        if !self.lent.run.requests.recover {
            return Err(error);
        }
        if let Err(apart) = self.meet(&format!("recovery from: {error}")) {
            return Err(error.context(format!("cannot recover without the other ranks ({apart})")));
        }
        tracing::warn!("recovering from an error: {error}");
        Ok(())
    }

    #[inline]
    fn fire_if_there_is_data(&mut self, event: Event, next: Phase) -> Result<Flow> {
        if self.feed.is_dataless() {
            return Ok(Flow::Go(next));
        }
        self.fire(event)?;
        Ok(Flow::Check(next))
    }

    #[inline]
    pub(crate) fn fire(&mut self, event: Event) -> Result<()> {
        let count = self.lent.run.state.note_firing(event);
        for (id, mut hook) in self.hooks.matching(event, count) {
            let call = Call { handler: Some(id), event: Some((event, count)), error: None };
            let handled = hook.handle(event, &mut self.lent.cx(&self.hooks, call));
            self.feed.apply_changes(&mut self.lent, self.settings.in_lockstep)?;
            handled?;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn apply_changes(&mut self) -> Result<()> {
        self.feed.apply_changes(&mut self.lent, self.settings.in_lockstep)
    }

    /// Gives each phase of each iteration its own seed, so that what one draws reaches no other.
    #[inline]
    fn reseed(&self) {
        if self.settings.reseeds {
            let run = &self.lent.run;
            let State { seed, epoch, iteration, .. } = run.state;
            let rank = run.communicator.rank() as u64;
            run.backend
                .seed(device_seed(seed, [self.at.phase.seed_label(), rank, epoch, iteration]));
        }
    }

    pub(crate) fn first_position(&self) -> Position {
        self.lent.run.first_position(self.settings.in_lockstep)
    }
}

impl Phase {
    /// Saved runs depend on these numbers, so they do not follow the order of the variants.
    fn seed_label(self) -> u64 {
        match self {
            Self::BeginEpoch => 1,
            Self::Fetch | Self::Refetch => 2,
            Self::Step => 3,
            Self::EndEpoch => 4,
            _ => 0,
        }
    }
}
