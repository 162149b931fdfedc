//! Saving the loop and its attachments.

use firebox_core::internal::probe::is_replay;
use firebox_core::internal::scope;
use firebox_core::{Backend, Context, Record, Result};
use firebox_events::SNAPSHOT_STARTED;

use crate::handler::context::{Call, Dispatch};
use crate::handler::registry::{AttachmentRef, attachments};
use crate::snapshot::{ATTACHMENTS, DATA, LOOP, SavedLoop, Setup};
use crate::state::boundary::Boundary;
use crate::{Engine, Outcome, Snapshot};

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    pub(crate) fn take_requested_snapshot(
        &mut self,
        boundary: Boundary,
        outcome: Option<Outcome>,
    ) -> Result<()> {
        if !std::mem::take(&mut self.parts.run.requests.snapshot) || is_replay() {
            return Ok(());
        }
        let _scope = scope::enter(scope::CHECKPOINT);
        let last_event = self.state().last_event;
        self.fire(SNAPSHOT_STARTED)?;
        self.parts.run.state.last_event = last_event;
        self.agree()?;
        self.handlers.settle(&mut self.parts.run.state)?;
        let ended = outcome.filter(|&outcome| outcome != Outcome::Interrupted);
        let mut record = Record::new()
            .with(LOOP, &self.save_loop(boundary, ended))?
            .with_child(ATTACHMENTS, self.save_attachments()?);
        if let Some(state) = self.reader.source_state() {
            record = record.with_part(DATA, state)?;
        }
        let snapshot =
            Snapshot { record, outcome, reason: self.termination_reason().map(Into::into) };
        for AttachmentRef { id, name, mut attachment } in attachments(&self.handlers) {
            let mut cx = self.parts.cx(&self.handlers, Call::without_event(id));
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
            updates: state.updates,
            epoch_length: state.epoch_length,
            limit: state.bound,
            boundary,
            requests: self.parts.run.requests.clone(),
            ended,
            data: self.reader.identity(),
            cursor: self.reader.cursor(),
            firings: state.firings.clone(),
            metrics: state.metrics.clone(),
            setup: Some(self.setup()),
        }
    }

    pub(super) fn setup(&self) -> Setup {
        Setup {
            backend: self.parts.run.backend.name(),
            reseeds: self.settings.reseeds,
            removed: self.handlers.disabled().map(|handler| handler.name.clone()).collect(),
        }
    }

    fn save_attachments(&self) -> Result<Record> {
        attachments(&self.handlers).try_fold(Record::new(), |record, mut found| {
            match found.attachment.state() {
                Some(state) => record.with_part(&found.name, state),
                None => Ok(record),
            }
        })
    }
}
