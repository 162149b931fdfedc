//! What passes between an engine and a store of snapshots.

use std::collections::BTreeMap;

use firebox_core::{Persist, Record, Result};
use serde::{Deserialize, Serialize};

use crate::data::reader::Cursor;
use crate::state::boundary::Boundary;
use crate::state::limit::Bound;
use crate::state::requests::Requests;
use crate::{Metrics, Outcome};

pub(crate) const LOOP: &str = "loop";
pub(crate) const ATTACHMENTS: &str = "attachments";
pub(crate) const DATA: &str = "data";

/// One rank's loop and attachments at a point that a run can go on from. It leaves out the user's
/// state, which a store adds.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) record: Record,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) reason: Option<String>,
}

impl Snapshot {
    /// What to store: the value `loop`, the child `attachments`, and the child `data` if the source
    /// has state. A store may add other entries.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// How the run ends or pauses here, if it does.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    /// The reason that was given for ending the run, if any.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

/// The [records](crate::Snapshot::record) of a snapshot to go on from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Restored {
    /// This rank's record, from a run with as many ranks as this one.
    Own(Record),
    /// Each rank's record, from a run with another number of ranks.
    OtherRanks(Vec<Record>),
}

impl Restored {
    pub(crate) fn records(&self) -> &[Record] {
        match self {
            Self::Own(record) => std::slice::from_ref(record),
            Self::OtherRanks(records) => records,
        }
    }

    /// The child `name` of each record.
    pub(crate) fn below(&self, name: &str) -> Result<Self> {
        let child = |record: &Record| record.child(name).cloned();
        Ok(match self {
            Self::Own(record) => Self::Own(child(record)?),
            Self::OtherRanks(all) => {
                Self::OtherRanks(all.iter().map(child).collect::<Result<_>>()?)
            }
        })
    }

    /// Loads `part` from the child `name`, for this process's `rank`.
    #[doc(hidden)]
    pub fn load_part(&self, name: &str, part: &mut dyn Persist, rank: usize) -> Result<()> {
        match self {
            Self::Own(record) => record.load_part(name, part),
            Self::OtherRanks(records) => {
                Record::load_part_from_ranks(&Vec::from_iter(records), rank, name, part)
            }
        }
    }
}

/// The stored form of the loop. Fields may be added with a default, but never changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedLoop {
    pub(crate) seed: u64,
    pub(crate) epoch: u64,
    pub(crate) iteration: u64,
    pub(crate) iteration_in_epoch: u64,
    /// Format 1 lacks this.
    #[serde(default)]
    pub(crate) updates: Option<u64>,
    pub(crate) epoch_length: Option<u64>,
    pub(crate) limit: Option<Bound>,
    pub(crate) boundary: Boundary,
    pub(crate) requests: Requests,
    /// Set once the closing events have run.
    pub(crate) ended: Option<Outcome>,
    pub(crate) data: String,
    pub(crate) cursor: Cursor,
    pub(crate) firings: BTreeMap<String, u64>,
    pub(crate) metrics: Metrics,
    /// Format 1 lacks this.
    #[serde(default)]
    pub(crate) setup: Option<Setup>,
}

/// What a snapshot cannot bring back, and so is compared at a resume.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) backend: String,
    pub(crate) reseeds: bool,
    /// The names of the handlers that the run has removed.
    pub(crate) removed: Vec<String>,
}

impl SavedLoop {
    /// The boundary to go on from, if the request that ended the saved run is withdrawn.
    pub(crate) fn boundary_of_termination(&self) -> Boundary {
        let noted = self.requests.terminate.as_ref().and_then(|termination| termination.boundary);
        // Format 1 does not note it. Early stopping looks at the end of an epoch by default.
        let is_epoch_over = self.epoch_length == Some(self.iteration_in_epoch);
        noted.unwrap_or(if is_epoch_over { Boundary::Epoch } else { self.boundary })
    }
}
