//! Saving the loop and its attachments.

use std::collections::BTreeMap;

use firebox_core::{Backend, Context, Record, Result, scope};
use firebox_events::SNAPSHOT_STARTED;
use serde::{Deserialize, Serialize};

use crate::cx::Call;
use crate::feed::Cursor;
use crate::hooks::{Hooks, Lent, attachments};
use crate::limit::Bound;
use crate::phase::Boundary;
use crate::requests::Requests;
use crate::{Engine, Metrics, Outcome};

pub(crate) const LOOP: &str = "loop";
pub(crate) const ATTACHMENTS: &str = "attachments";

/// One rank's loop and attachments at a point that a run can go on from. It leaves out the user's
/// state, which a store adds.
#[derive(Clone, Debug)]
pub struct Snapshot {
    record: Record,
    outcome: Option<Outcome>,
    reason: Option<String>,
}

impl Snapshot {
    /// What to store: the value `loop` and the child `attachments`. A store may add other entries.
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

/// The stored form of the loop. Fields may be added with a default, but never changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedLoop {
    pub(crate) seed: u64,
    pub(crate) epoch: u64,
    pub(crate) iteration: u64,
    pub(crate) iteration_in_epoch: u64,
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
}

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    pub(crate) fn take_requested_snapshot(
        &mut self,
        boundary: Boundary,
        outcome: Option<Outcome>,
    ) -> Result<()> {
        if !std::mem::take(&mut self.lent.run.requests.snapshot) {
            return Ok(());
        }
        let _scope = scope::enter(scope::CHECKPOINT);
        let last_event = self.state().last_event;
        self.fire(SNAPSHOT_STARTED)?;
        self.lent.run.state.last_event = last_event;
        self.agree()?;
        self.hooks.settle(&mut self.lent.run.state)?;
        let ended = outcome.filter(|&outcome| outcome != Outcome::Interrupted);
        let record = Record::new()
            .with(LOOP, &self.save_loop(boundary, ended))?
            .with_child(ATTACHMENTS, self.save_attachments()?);
        let snapshot =
            Snapshot { record, outcome, reason: self.termination_reason().map(Into::into) };
        for Lent { id, name, mut attachment } in attachments(&self.hooks) {
            let mut cx = self.lent.cx(&self.hooks, Call::without_event(id));
            let kept = attachment.keep(&mut cx, &snapshot);
            kept.context(|| format!("`{name}` cannot save {}", cx.state().point()))?;
        }
        Ok(())
    }

    fn save_loop(&self, boundary: Boundary, ended: Option<Outcome>) -> SavedLoop {
        let state = self.state();
        SavedLoop {
            seed: state.seed,
            epoch: state.epoch,
            iteration: state.iteration,
            iteration_in_epoch: state.iteration_in_epoch,
            epoch_length: state.epoch_length,
            limit: state.bound,
            boundary,
            requests: self.lent.run.requests.clone(),
            ended,
            data: self.feed.identity(),
            cursor: self.feed.cursor(),
            firings: state.firings.clone(),
            metrics: state.metrics.clone(),
        }
    }

    fn save_attachments(&self) -> Result<Record> {
        attachments(&self.hooks).try_fold(Record::new(), |record, mut lent| {
            match lent.attachment.state() {
                Some(state) => record.with_part(&lent.name, state),
                None => Ok(record),
            }
        })
    }
}
