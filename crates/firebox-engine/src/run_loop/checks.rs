//! The points between phases at which the loop acts on requests.

use firebox_core::{Backend, Result, warning};
use firebox_events::INTERRUPT;

use crate::state::loop_state::{Flow, Phase};
use crate::{Engine, Outcome};

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    /// Acts on the first pending request, and without one goes on to `next`.
    #[inline]
    pub(crate) fn check(&mut self, next: Phase) -> Result<Flow> {
        if self.parts.run.requests.is_empty() && !self.settings.in_lockstep {
            return Ok(Flow::Go(next));
        }
        self.act_on_requests(next)
    }

    #[cold]
    fn act_on_requests(&mut self, next: Phase) -> Result<Flow> {
        self.at.phase = next;
        // Ranks agree once an iteration, not at each of its four checks.
        if self.settings.in_lockstep && next.boundary().is_none() && next != Phase::OpenData {
            return Ok(Flow::Go(next));
        }
        self.agree()?;
        if next == Phase::NextEpoch && self.parts.run.requests.terminate_epoch.take().is_some() {
            warning!("there is no epoch to terminate between epochs");
        }
        if let Some(boundary) = next.boundary() {
            let requests = &self.parts.run.requests;
            let pauses = requests.terminate.is_none() && requests.interrupt;
            self.take_requested_snapshot(boundary, pauses.then_some(Outcome::Interrupted))?;
        }
        let requests = &mut self.parts.run.requests;
        if let Some(termination) = &mut requests.terminate {
            termination.boundary = next.boundary();
            Ok(Flow::Go(Phase::Terminate))
        } else if requests.terminate_epoch.is_some() {
            Ok(Flow::Go(Phase::CutEpoch))
        } else if requests.interrupt {
            self.fire(INTERRUPT)?;
            self.parts.run.requests.interrupt = false;
            Ok(Flow::Return(Outcome::Interrupted))
        } else {
            Ok(Flow::Go(next))
        }
    }
}
