//! One call of `run`: how it begins, and what happens around the loop.
//!
//! `begin` restores a snapshot, or else `plan` decides between starting over and going on. The
//! ranks compare their plans. `run_attached` then starts the attachments, runs the loop and
//! finishes them. However that ends, each attachment is released, and the other ranks are told of
//! an error.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use firebox_core::internal::step_context;
use firebox_core::{Backend, Context, Error, Result, ensure, warning};
use firebox_dist::World;
use firebox_events::HandlerId;

use super::beginning::Beginning;
use crate::handler::context::{Call, Dispatch};
use crate::handler::registry::{AttachmentRef, attachments};
use crate::state::limit::Bound;
use crate::state::loop_state::{LoopState, Phase};
use crate::{Data, Engine, Limit, Outcome, Refusal, Start};

impl<'e, B: Backend, U, T, O> Engine<'e, B, U, T, O> {
    pub(crate) fn launch(&mut self, data: Option<Data<'e, T>>, limit: Limit) -> Result<Outcome> {
        let _span = tracing::info_span!("run").entered();
        let result = catch_unwind(AssertUnwindSafe(|| {
            let beginning = self.begin(data, limit)?;
            self.compare_plans()?;
            self.run_attached(&beginning)
        }));
        // A program may catch the panic and run again, so a store must let go of its lock.
        attachments(&self.handlers).for_each(|mut found| found.attachment.release());
        let result = result.unwrap_or_else(|panic| {
            self.leave_loop(false);
            resume_unwind(panic)
        });
        if let Err(error) = &result
            && self.settings.in_lockstep
        {
            self.parts.run.communicator.fail(&error.to_string());
        }
        result
    }

    fn begin(&mut self, data: Option<Data<'e, T>>, limit: Limit) -> Result<Beginning> {
        if !self.settings.has_communicator {
            let ranks = World::current()?.size();
            ensure!(
                ranks == 1,
                "this process is one of {ranks} ranks, but its engine has no communicator: add \
                 `.with_communicator(Communicator::from_env()?)`, or pass `Communicator::lone()` to \
                 run it on this rank alone"
            );
        }
        limit.check().map_err(Error::new)?;
        if !self.at.is_paused
            && let Some(selected) = self.select_snapshot()?
        {
            return self.restore(&selected, data, limit);
        }
        let identity = data.as_ref().map_or_else(|| self.reader.identity(), Data::identity);
        let start = self.plan(data, limit).map_err(|refusal| match refusal {
            Refusal::EmptyData => Error::new(refusal).context(format!("cannot run on {identity}")),
            _ => Error::new(refusal),
        });
        start.map(Beginning::from)
    }

    /// Decides between starting over and going on. Nothing changes before the last refusal.
    fn plan(&mut self, data: Option<Data<'e, T>>, limit: Limit) -> Result<Start, Refusal> {
        let mut state = self.parts.run.state.clone();
        state.replace_bound(limit)?;
        let starts_over = state.bound.is_none() || state.is_done() && !self.at.is_paused;
        let held = state.epoch_length.filter(|&length| length > 0 && !starts_over);
        state.epoch_length = match held {
            Some(held) => Some(limit.same_epoch_length(held)?),
            None if self.at.is_paused => limit.epoch_length,
            None => self.epoch_length(data.as_ref(), limit)?,
        };
        if starts_over {
            state.start_over(limit.bound.unwrap_or(Bound::Epochs(1)));
            self.at = LoopState::default();
            self.reader.rewind();
        } else if !self.at.is_paused {
            let after_terminate = self.should_terminate() || self.at.owes_whole_epoch;
            self.at = LoopState::continuing(after_terminate, &state);
        }
        self.parts.run.state = state;
        if let Some(data) = data.filter(|_| !self.at.is_paused) {
            self.reader.install(data);
        }
        Ok(if starts_over { Start::Fresh } else { Start::Continued })
    }

    /// The epoch length that a new run on `data` would have.
    pub(crate) fn epoch_length(
        &self,
        data: Option<&Data<'e, T>>,
        limit: Limit,
    ) -> Result<Option<u64>, Refusal> {
        let Some(data) = data.or(self.reader.data()).filter(|_| limit.epoch_length.is_none())
        else {
            return Ok(limit.epoch_length);
        };
        if data.is_none {
            return Err(Refusal::MissingEpochLength);
        }
        let position = self.first_position();
        match data.source.len(&position) {
            // A rank whose share of an evaluation is empty must still reach the merge.
            Some(0) if position.world_size > 1 && !position.in_lockstep => Ok(None),
            Some(0) => Err(Refusal::EmptyData),
            length => Ok(length),
        }
    }

    /// Runs the loop between the attachments' `start` and `finish`.
    fn run_attached(&mut self, beginning: &Beginning) -> Result<Outcome> {
        self.parts.run.state.data = self.reader.identity();
        self.parts.run.trains_nothing = beginning.outcome.is_some();
        self.parts.run.has_update_counter = false;
        let context = step_context::Context::enter();
        let mut started = Vec::new();
        let result = self.start_attachments(beginning, &mut started).and_then(|()| {
            ensure!(
                self.state().max_updates().is_none() || self.state().updates.is_some(),
                "a limit of updates needs a learner: make the engine with `trainer`, or attach \
                 `Optimize`"
            );
            let outcome = beginning.outcome.map_or_else(|| self.run_loop(), Ok)?;
            self.handlers.settle(&mut self.parts.run.state)?;
            Ok(outcome)
        });
        self.leave_loop(matches!(result, Ok(Outcome::Interrupted)));
        let result = self.finish_attachments(&started, result);
        let has_ended = matches!(result, Ok(Outcome::Finished | Outcome::Terminated));
        if has_ended && context.has_open_group() && self.parts.run.communicator.rank() == 0 {
            warning!(
                "the run ended with accumulated gradients that were never applied: make the engine \
                 with `trainer`, attach `Optimize`, or call the learner's `flush` on `COMPLETED`"
            );
        }
        result
    }

    fn leave_loop(&mut self, is_paused: bool) {
        self.parts.run.state.stop_clocks();
        self.at.is_paused = is_paused;
        if !is_paused {
            self.at.phase = Phase::Start;
            self.release();
        }
    }

    fn start_attachments(
        &mut self,
        beginning: &Beginning,
        started: &mut Vec<HandlerId>,
    ) -> Result<()> {
        for AttachmentRef { id, name, mut attachment } in attachments(&self.handlers) {
            let start =
                if beginning.newcomers.contains(&id) { Start::Fresh } else { beginning.start };
            let mut cx = self.parts.cx(&self.handlers, Call::without_event(id));
            attachment.start(&mut cx, start).context(|| format!("`{name}` cannot start"))?;
            started.push(id);
        }
        self.apply_changes()
    }

    /// Finishes them all. The run's own error comes first, then that of the first attachment. Each
    /// is told what `run` is going to return, as far as that is known.
    fn finish_attachments(
        &mut self,
        started: &[HandlerId],
        mut result: Result<Outcome>,
    ) -> Result<Outcome> {
        for &id in started {
            let Some(AttachmentRef { name, mut attachment, .. }) =
                AttachmentRef::by_id(&self.handlers, id)
            else {
                continue;
            };
            let mut cx = self.parts.cx(&self.handlers, Call::without_event(id));
            let finished = attachment.finish(&mut cx, result.as_ref().copied());
            match finished.context(|| format!("`{name}` cannot finish")) {
                Err(error) if result.is_err() => warning!("{error}"),
                Err(error) => result = Err(error),
                Ok(()) => {}
            }
        }
        result
    }
}
