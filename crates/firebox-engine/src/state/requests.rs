//! Requests to stop, pause or save.

use serde::{Deserialize, Serialize};

use super::boundary::Boundary;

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
    /// The reasons of other requests to end the run, which hold even if this one is withdrawn.
    #[serde(default)]
    other_reasons: Vec<Option<String>>,
    /// Where the loop acted on it, if that was at a boundary.
    #[serde(default)]
    pub(crate) boundary: Option<Boundary>,
}

impl Termination {
    pub(crate) fn at_limit() -> Self {
        Self { is_at_limit: true, ..Self::new(Ending::WithEvent, None) }
    }

    fn new(ending: Ending, reason: Option<String>) -> Self {
        Self { ending, reason, is_at_limit: false, other_reasons: Vec::new(), boundary: None }
    }

    /// Notes that `other` also asked for the end.
    pub(crate) fn absorb(&mut self, other: Self) {
        let reasons = other.other_reasons.into_iter();
        for reason in reasons.chain((!other.is_at_limit).then_some(other.reason)) {
            if reason != self.reason && !self.other_reasons.contains(&reason) {
                self.other_reasons.push(reason);
            }
        }
    }
}

impl Requests {
    /// The latest request says how the run ends, and why.
    pub(crate) fn request_termination(&mut self, ending: Ending, reason: Option<String>) {
        let earlier = self.terminate.take();
        let latest = self.terminate.insert(Termination::new(ending, reason));
        if let Some(earlier) = earlier {
            latest.boundary = earlier.boundary;
            latest.absorb(earlier);
        }
    }

    pub(crate) fn withdraw_termination(&mut self, is_withdrawn: impl Fn(&str) -> bool) {
        let Some(mut termination) = self.terminate.take() else { return };
        let reasons = &mut termination.other_reasons;
        reasons.push(termination.reason.take());
        reasons.retain(|reason| !reason.as_deref().is_some_and(&is_withdrawn));
        self.terminate = reasons.pop().map(|reason| Termination { reason, ..termination });
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.terminate.is_none()
            && self.terminate_epoch.is_none()
            && !self.interrupt
            && !self.snapshot
    }
}
