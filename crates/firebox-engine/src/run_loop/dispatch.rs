//! Calling the handlers of the engine's own events.

use firebox_core::{Backend, Error, Result, warning};
use firebox_events::{ERROR, Event};

use crate::Engine;
use crate::cx::Call;

impl<B: Backend, U, T, O> Engine<'_, B, U, T, O> {
    /// Where `event` is a constant and no handler is due, this comes to a few instructions.
    #[inline(always)]
    pub(crate) fn fire(&mut self, event: Event) -> Result<()> {
        let count = self.lent.run.state.note_firing(event);
        if self.hooks.may_match(event, count) {
            return self.call_handlers(event, count, None);
        }
        Ok(())
    }

    /// Returns the error unless an `ERROR` handler recovers from it.
    pub(crate) fn offer_to_handlers(&mut self, error: Error) -> Result<()> {
        self.lent.run.requests.recover = false;
        let count = self.lent.run.state.note_firing(ERROR);
        if let Err(second) = self.call_handlers(ERROR, count, Some(&error)) {
            return Err(error.context(format!("{second}, while handling this")));
        }
        if !self.lent.run.requests.recover {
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
    fn call_handlers(&mut self, event: Event, count: u64, error: Option<&Error>) -> Result<()> {
        let mut result = Ok(());
        for (id, mut hook) in self.hooks.matching(event, count) {
            let call = Call { handler: Some(id), event: Some((event, count)), error };
            let handled = hook.handle(event, &mut self.lent.cx(&self.hooks, call));
            let applied = self.feed.apply_changes(&mut self.lent, self.settings.in_lockstep);
            result = result.and(handled).and(applied);
            if result.is_err() && error.is_none() {
                break;
            }
        }
        result
    }

    #[inline]
    pub(crate) fn apply_changes(&mut self) -> Result<()> {
        self.feed.apply_changes(&mut self.lent, self.settings.in_lockstep)
    }
}
