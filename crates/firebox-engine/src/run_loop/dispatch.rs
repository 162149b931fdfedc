//! Calling the handlers of the engine's own events.

use std::ops::RangeBounds;

use firebox_core::{Backend, Error, Result, warning};
use firebox_events::{ERROR, Event, UPDATE_COMPLETED};

use crate::data::reader::DataReader;
use crate::handler::context::{Call, Run};
use crate::handler::registry::CxParts;
use crate::{Engine, Stage};

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    /// Where `event` is a constant and no handler is due, this comes to a few instructions.
    #[inline(always)]
    pub(crate) fn fire(&mut self, event: Event) -> Result<()> {
        let count = self.parts.run.state.note_firing(event);
        if self.handlers.may_match(event, count) {
            return self.call_handlers(event, count, .., None);
        }
        Ok(())
    }

    /// Fires an event that may follow an update of the model. `UPDATE_COMPLETED` fires just before
    /// its `Stage::Evaluate`. So handlers of the update see this event's metrics, and this event's
    /// later handlers see the metrics of the update.
    #[inline(always)]
    pub(crate) fn fire_with_updates(&mut self, event: Event) -> Result<()> {
        match self.parts.run.state.updates {
            None => self.fire(event),
            Some(_) => self.fire_in_two_parts(event),
        }
    }

    fn fire_in_two_parts(&mut self, event: Event) -> Result<()> {
        let (count, middle) = (self.parts.run.state.note_firing(event), Stage::Evaluate as u8);
        self.call_handlers(event, count, ..middle, None)?;
        while self.parts.run.state.count_next_update() {
            self.at.empty_epochs = 0;
            self.fire(UPDATE_COMPLETED)?;
            self.parts.run.state.last_event = Some(event);
        }
        self.call_handlers(event, count, middle.., None)
    }

    /// Returns the error unless an `ERROR` handler recovers from it.
    pub(crate) fn offer_to_handlers(&mut self, error: Error) -> Result<()> {
        self.parts.run.requests.recover = false;
        let count = self.parts.run.state.note_firing(ERROR);
        if let Err(second) = self.call_handlers(ERROR, count, .., Some(&error)) {
            return Err(error.context(format!("{second}, while handling this")));
        }
        if !self.parts.run.requests.recover {
            return Err(error);
        }
        if let Err(apart) = self.meet(&format!("recovery from: {error}")) {
            return Err(error.context(format!("cannot recover without the other ranks ({apart})")));
        }
        warning!("recovering from an error: {error}");
        Ok(())
    }

    /// Returns the first failure. That ends the event, unless it is `ERROR`, whose handlers may
    /// each have to clean up.
    fn call_handlers(
        &mut self,
        event: Event,
        count: u64,
        stages: impl RangeBounds<u8>,
        error: Option<&Error>,
    ) -> Result<()> {
        let mut result = Ok(());
        for (id, mut handler) in self.handlers.matching(event, count, stages) {
            let call = Call { handler: Some(id), event: Some((event, count)), error };
            let handled = handler.handle(event, &mut self.parts.cx(&self.handlers, call));
            let applied =
                apply_changes(&mut self.parts, &mut self.reader, self.settings.in_lockstep);
            result = result.and(handled).and(applied);
            if result.is_err() && error.is_none() {
                break;
            }
        }
        result
    }

    #[inline]
    pub(crate) fn apply_changes(&mut self) -> Result<()> {
        apply_changes(&mut self.parts, &mut self.reader, self.settings.in_lockstep)
    }
}

/// Carries out what the step or a handler has asked for through its `Cx`.
#[inline]
fn apply_changes<B, U, T, O>(
    parts: &mut CxParts<B, U, T, O>,
    reader: &mut DataReader<'_, T>,
    in_lockstep: bool,
) -> Result<()> {
    if let Some(batch) = parts.run.new_batch.take() {
        parts.batch = Some(batch);
    }
    if parts.run.new_data.is_some() || parts.run.data_to_reopen.is_some() {
        switch_data(&mut parts.run, reader, in_lockstep)?;
    }
    Ok(())
}

#[cold]
fn switch_data<B, T>(
    run: &mut Run<B, T>,
    reader: &mut DataReader<'_, T>,
    in_lockstep: bool,
) -> Result<()> {
    if let Some(data) = run.new_data.take() {
        reader.switch_now(data, run.first_position(in_lockstep))?;
        run.state.data = reader.identity();
    }
    if let Some(data) = run.data_to_reopen.take() {
        reader.switch_at_next_pass(data);
    }
    Ok(())
}
