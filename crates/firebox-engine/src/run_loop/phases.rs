//! The loop: what each [`Phase`] does, and which one follows.
//!
//! A phase that has fired an event ends in `check`, which may divert the loop for a request. The
//! phase is stored in the engine, so an interrupted run goes on at the same point.

use firebox_core::internal::{probe, scope, step_context};
use firebox_core::{Backend, Error, Result, bail, warning};
use firebox_events::Event;
use firebox_events::builtin::*;

use crate::handler::context::{Call, Run};
use crate::random::{DeviceSeeds, Draws};
use crate::state::boundary::Boundary;
use crate::state::limit::Bound;
use crate::state::loop_state::{Flow, Phase};
use crate::state::requests::{Ending, Termination};
use crate::state::stopwatch::Stopwatch;
use crate::{Engine, Outcome, Position};

/// Under a limit of iterations or updates nothing else ends a run whose data has dried up. A few
/// empty epochs are let through, because a handler may yet bring new data.
const MAX_EMPTY_EPOCHS: u32 = 16;

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    pub(crate) fn run_loop(&mut self) -> Result<Outcome> {
        if self.at.is_paused {
            self.parts.run.state.resume_clocks(self.at.phase.is_in_epoch());
        }
        self.prepare_seeds();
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
            match self.advance()? {
                Flow::Go(next) => self.at.phase = next,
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
            Phase::Terminate => self.fire_closing(TERMINATE).map(|()| Flow::Go(Phase::Complete)),
            Phase::Complete => self.complete(),
        }
    }

    fn start(&mut self) -> Result<Flow> {
        self.handlers.forget_matches();
        self.parts.run.state.start_clocks();
        let (boundary, requests) = self.at.restored.take().unwrap_or_default();
        if boundary == Boundary::Iteration {
            self.parts.run.state.epoch_clock = Stopwatch::started();
        }
        self.parts.run.requests = requests;
        self.reseed(Draws::Run);
        self.parts.run.state.note_update();
        self.fire(STARTED)?;
        self.check(match boundary {
            Boundary::Epoch => Phase::NextEpoch,
            Boundary::Iteration => Phase::EndIteration,
        })
    }

    fn next_epoch(&mut self) -> Result<Flow> {
        self.at.boundary = Boundary::Epoch;
        // Ranks act on a request only once they have agreed on it, at a check.
        if self.state().is_done() || self.should_terminate() && !self.settings.in_lockstep {
            return Ok(Flow::Go(Phase::Complete));
        }
        let state = &mut self.parts.run.state;
        if self.at.empty_epochs >= MAX_EMPTY_EPOCHS {
            let (epochs, point) = (MAX_EMPTY_EPOCHS, state.point());
            match state.bound {
                Some(Bound::Iterations(limit)) => {
                    bail!(
                        "{epochs} epochs in a row had no batch at {point}, short of {limit} iterations"
                    )
                }
                Some(Bound::Updates(limit)) => {
                    bail!(
                        "{epochs} epochs in a row made no update at {point}, short of {limit} updates"
                    )
                }
                _ => {}
            }
        }
        self.at.empty_epochs += 1;
        state.epoch += 1;
        state.iteration_in_epoch = std::mem::take(&mut self.at.head_start);
        state.epoch_clock = Stopwatch::started();
        self.prepare_seeds();
        Ok(Flow::Go(Phase::BeginEpoch))
    }

    fn begin_epoch(&mut self) -> Result<Flow> {
        self.reseed(Draws::EpochStart);
        self.fire(EPOCH_STARTED)?;
        self.check(Phase::OpenData)
    }

    fn open_data(&mut self) -> Result<Flow> {
        self.at.owes_whole_epoch = false;
        if !self.reader.is_open() {
            self.reopen_data()?;
        }
        Ok(Flow::Go(Phase::AnnounceFetch))
    }

    fn reopen_data(&mut self) -> Result<()> {
        let _scope = scope::enter(scope::DATA);
        self.heartbeat.beat(true);
        let opened = self.reader.open_next_pass(self.first_position());
        self.heartbeat.beat(false);
        opened?;
        self.parts.run.state.data = self.reader.identity();
        Ok(())
    }

    #[inline]
    fn announce_fetch(&mut self) -> Result<Flow> {
        self.parts.batch = None;
        self.fire_if_there_is_data(GET_BATCH_STARTED, Phase::Fetch)
    }

    #[inline]
    fn fetch(&mut self) -> Result<Flow> {
        self.reseed(Draws::Fetch);
        let batch = {
            let _scope = scope::enter(scope::DATA);
            self.heartbeat.beat(true);
            self.reader.next()
        };
        self.heartbeat.beat(false);
        let batch = batch.map_err(|error| self.failure("cannot fetch a batch after", error))?;
        let Some(batch) = batch else { return self.run_out() };
        self.parts.batch = Some(batch);
        self.parts.run.batch_size = self.reader.batch_size();
        probe::with(|probe| probe.samples = self.reader.samples());
        self.parts.output = None;
        self.fire_if_there_is_data(GET_BATCH_COMPLETED, Phase::BeginIteration)
    }

    /// The source has no next batch. That sets an unknown epoch length, reopens the data once, or
    /// ends the epoch.
    #[cold]
    fn run_out(&mut self) -> Result<Flow> {
        let is_shard = self.parts.run.communicator.size() > 1 && !self.settings.in_lockstep;
        let state = &mut self.parts.run.state;
        if state.epoch_length.is_none_or(|length| length == 0) {
            state.epoch_length = Some(state.iteration_in_epoch);
            if state.iteration_in_epoch == 0 && !is_shard {
                warning!("the data has no batch for epoch {}", state.epoch);
            }
            self.meet("the end of the data")?;
        } else if self.settings.makes_one_pass {
            return Ok(Flow::Go(Phase::EndEpoch));
        } else if self.at.phase == Phase::Fetch {
            self.fire(DATA_EXHAUSTED)?;
            return self.check(Phase::Refetch);
        } else if !state.is_done() {
            warning!("the data ran out at {} and is still empty when opened again", state.point());
        }
        Ok(Flow::Go(Phase::EndEpoch))
    }

    #[inline]
    fn begin_iteration(&mut self) -> Result<Flow> {
        // The limit may have been lowered during an interrupt.
        if self.state().is_at_step_limit() {
            return Ok(self.stop_at_limit());
        }
        if self.state().max_updates().is_none() {
            self.at.empty_epochs = 0;
        }
        self.parts.run.state.iteration += 1;
        self.parts.run.state.iteration_in_epoch += 1;
        self.fire(ITERATION_STARTED)?;
        self.check(Phase::Step)
    }

    #[inline]
    fn step(&mut self) -> Result<Flow> {
        self.reseed(Draws::Step);
        step_context::set_filler(self.parts.run.batch_size == Some(0));
        self.parts.run.state.note_update();
        let output = {
            let _span = tracing::trace_span!("step", iteration = self.state().iteration).entered();
            let _scope = scope::enter(scope::STEP);
            let mut cx = self.parts.cx(&self.handlers, Call::default());
            let Some(batch) = cx.batch else { bail!("the step has no batch") };
            (self.step)(&mut cx, batch)
        };
        self.apply_changes()?;
        let output =
            output.map_err(|error| self.failure("the step failed at", Error::new(error)))?;
        self.parts.output = Some(output);
        self.parts.run.state.note_step();
        self.fire_with_updates(ITERATION_COMPLETED)?;
        self.check(Phase::EndIteration)
    }

    #[inline]
    fn end_iteration(&mut self) -> Flow {
        self.at.boundary = Boundary::Iteration;
        let state = self.state();
        if state.epoch_length.is_some_and(|length| (1..=state.iteration_in_epoch).contains(&length))
        {
            Flow::Go(Phase::EndEpoch)
        } else if state.is_at_step_limit() {
            self.stop_at_limit()
        } else {
            Flow::Go(Phase::AnnounceFetch)
        }
    }

    fn stop_at_limit(&mut self) -> Flow {
        self.parts.run.requests.terminate = Some(Termination::at_limit());
        Flow::Go(Phase::Terminate)
    }

    fn cut_epoch(&mut self) -> Result<Flow> {
        self.fire_closing(TERMINATE_EPOCH)?;
        self.reopen_data()?;
        Ok(Flow::Go(Phase::EndEpoch))
    }

    fn end_epoch(&mut self) -> Result<Flow> {
        if self.parts.run.requests.terminate_epoch.take() != Some(Ending::WithoutEvent) {
            self.reseed(Draws::EpochEnd);
            self.fire_closing(EPOCH_COMPLETED)?;
        }
        let state = &mut self.parts.run.state;
        state.epoch_clock.stop();
        tracing::debug!(time = ?state.epoch_clock.read(), "epoch {} completed", state.epoch);
        self.check(Phase::NextEpoch)
    }

    fn complete(&mut self) -> Result<Flow> {
        self.agree()?;
        let termination = self.parts.run.requests.terminate.as_ref();
        if termination.is_none_or(|termination| termination.ending == Ending::WithEvent) {
            self.reseed(Draws::Run);
            self.fire_closing(COMPLETED)?;
        }
        self.agree()?;
        let outcome = match &self.parts.run.requests.terminate {
            Some(termination) if !termination.is_at_limit => Outcome::Terminated,
            _ => Outcome::Finished,
        };
        self.take_requested_snapshot(self.at.boundary, Some(outcome))?;
        tracing::debug!(?outcome, "the run ended at {}", self.state().point());
        Ok(Flow::Return(outcome))
    }

    /// Fires an event on which a learner applies the gradients that it has accumulated.
    fn fire_closing(&mut self, event: Event) -> Result<()> {
        step_context::set_filler(false);
        self.parts.run.state.note_update();
        self.fire_with_updates(event)
    }

    #[cold]
    fn failure(&self, what: &str, error: Error) -> Error {
        error.context(format!("{what} {}", self.state().point()))
    }

    #[inline(always)]
    fn fire_if_there_is_data(&mut self, event: Event, next: Phase) -> Result<Flow> {
        if self.reader.is_dataless() {
            return Ok(Flow::Go(next));
        }
        self.fire(event)?;
        self.check(next)
    }

    fn prepare_seeds(&mut self) {
        let Run { state, communicator, .. } = &self.parts.run;
        self.at.seeds = DeviceSeeds::new(state.seed, communicator.rank(), state.epoch);
    }

    /// Gives each phase of each iteration its own seed, so that what one draws reaches no other.
    #[inline]
    fn reseed(&self, draws: Draws) {
        if self.settings.reseeds {
            self.parts.run.backend.seed(self.at.seeds.get(draws, self.state().iteration));
        }
    }

    pub(crate) fn first_position(&self) -> Position {
        self.parts.run.first_position(self.settings.in_lockstep)
    }
}
