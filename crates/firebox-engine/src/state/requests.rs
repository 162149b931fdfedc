//! Requests to stop, pause or save, and the checks at which the loop acts on them.

use firebox_core::{Backend, Result, warning};
use firebox_events::INTERRUPT;
use serde::{Deserialize, Serialize};

use crate::phase::{Flow, Phase};
use crate::{Engine, Outcome};

/// What the step and the handlers have asked of the loop. A snapshot keeps the first two.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Requests {
    pub(crate) terminate: Option<Termination>,
    pub(crate) terminate_epoch: Option<Ending>,
    #[serde(skip)]
    pub(crate) interrupt: bool,
    #[serde(skip)]
    pub(crate) snapshot: bool,
    #[serde(skip)]
    pub(crate) recover: bool,
}

/// Whether the closing event of the run or the epoch fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    WithEvent,
    WithoutEvent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Termination {
    pub(crate) ending: Ending,
    pub(crate) reason: Option<String>,
    pub(crate) is_at_limit: bool,
}

impl Termination {
    pub(crate) const AT_LIMIT: Self =
        Self { ending: Ending::WithEvent, reason: None, is_at_limit: true };

    pub(crate) fn requested(ending: Ending, reason: Option<String>) -> Self {
        Self { ending, reason, is_at_limit: false }
    }
}

impl Requests {
    #[inline]
    fn is_empty(&self) -> bool {
        self.terminate.is_none()
            && self.terminate_epoch.is_none()
            && !self.interrupt
            && !self.snapshot
    }
}

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    /// Acts on the first pending request, and without one goes on to `next`.
    #[inline]
    pub(crate) fn check(&mut self, next: Phase) -> Result<Flow> {
        if self.lent.run.requests.is_empty() && !self.settings.in_lockstep {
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
        if next == Phase::NextEpoch && self.lent.run.requests.terminate_epoch.take().is_some() {
            warning!("there is no epoch to terminate between epochs");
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
}
