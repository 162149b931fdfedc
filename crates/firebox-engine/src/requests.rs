use firebox_core::{Result, bail};
use firebox_dist::Communicator;
use serde::{Deserialize, Serialize};

use crate::State;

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

/// One rank's word at a check.
#[derive(Serialize, Deserialize)]
struct Vote {
    point: (u64, u64),
    requests: Requests,
    interrupt: bool,
    snapshot: bool,
}

impl Requests {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.terminate.is_none()
            && self.terminate_epoch.is_none()
            && !self.interrupt
            && !self.snapshot
    }

    /// Makes every rank's requests those of all. Where they differ in detail, the lowest rank wins.
    pub(crate) fn agree(&mut self, communicator: &Communicator, state: &State) -> Result<()> {
        let point = (state.epoch, state.iteration);
        let Self { interrupt, snapshot, .. } = *self;
        let vote = Vote { point, requests: std::mem::take(self), interrupt, snapshot };
        let ballot = firebox_core::Record::new().with("vote", &vote)?.to_bytes()?;
        for (rank, ballot) in communicator.all_gather("requests", &ballot)?.iter().enumerate() {
            let vote: Vote = firebox_core::Record::from_bytes(ballot)?.get("vote")?;
            if vote.point != point {
                let (epoch, iteration) = vote.point;
                bail!(
                    "rank {rank} is at epoch {epoch}, iteration {iteration} while this rank is at \
                     {}: every rank needs the same number of batches",
                    state.point()
                );
            }
            self.terminate = self.terminate.take().or(vote.requests.terminate);
            self.terminate_epoch = self.terminate_epoch.or(vote.requests.terminate_epoch);
            self.interrupt |= vote.interrupt;
            self.snapshot |= vote.snapshot;
        }
        Ok(())
    }
}
