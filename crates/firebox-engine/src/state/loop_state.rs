//! Where the loop stands. It is a state machine, so that it can pause anywhere and be saved
//! between iterations.

use super::boundary::Boundary;
use super::requests::Requests;
use crate::random::DeviceSeeds;
use crate::{Outcome, State};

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
    /// Opens the data again after it ran out, and fetches.
    Refetch,
    BeginIteration,
    Step,
    EndIteration,
    /// Ends the epoch early, on request.
    CutEpoch,
    EndEpoch,
    Terminate,
    Complete,
}

impl Phase {
    pub(crate) fn is_in_epoch(self) -> bool {
        !matches!(self, Self::Start | Self::NextEpoch | Self::Terminate | Self::Complete)
    }

    /// Whether a recovered error here ends only the epoch.
    pub(crate) fn is_in_inner_loop(self) -> bool {
        use Phase::*;
        matches!(self, AnnounceFetch | Fetch | Refetch | BeginIteration | Step | EndIteration)
    }

    pub(crate) fn boundary(self) -> Option<Boundary> {
        match self {
            Self::NextEpoch => Some(Boundary::Epoch),
            Self::EndIteration => Some(Boundary::Iteration),
            _ => None,
        }
    }
}

/// Where the loop stands.
#[derive(Debug, Default)]
pub(crate) struct LoopState {
    pub(crate) phase: Phase,
    pub(crate) is_paused: bool,
    /// The run before was terminated, so the next epoch is not shortened.
    pub(crate) owes_whole_epoch: bool,
    /// Where a restored run goes on after `STARTED`, and what had been requested there.
    pub(crate) restored: Option<(Boundary, Requests)>,
    /// The latest boundary that was passed.
    pub(crate) boundary: Boundary,
    /// Iterations of the first epoch that an earlier run has done.
    pub(crate) head_start: u64,
    /// Epochs begun since the latest iteration. Under a limit of updates: since the latest update.
    pub(crate) empty_epochs: u32,
    pub(crate) seeds: DeviceSeeds,
}

impl LoopState {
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
pub(crate) enum Flow {
    Go(Phase),
    Return(Outcome),
}
