use firebox_events::HandlerId;

use crate::{Outcome, Start};

/// How a run begins, once it has passed all checks.
pub(crate) struct Beginning {
    pub(crate) start: Start,
    /// Attachments that a restored snapshot knows nothing of.
    pub(crate) newcomers: Vec<HandlerId>,
    /// Set if a restored run has nothing left to do.
    pub(crate) outcome: Option<Outcome>,
}

impl From<Start> for Beginning {
    fn from(start: Start) -> Self {
        Self { start, newcomers: Vec::new(), outcome: None }
    }
}
