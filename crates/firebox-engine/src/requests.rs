use serde::{Deserialize, Serialize};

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
    pub(crate) fn is_empty(&self) -> bool {
        self.terminate.is_none()
            && self.terminate_epoch.is_none()
            && !self.interrupt
            && !self.snapshot
    }
}
