//! Going on from a snapshot: select, validate, then apply.
//!
//! A store selects the snapshot in [`Attachment::restore`](crate::Attachment::restore). The engine
//! compares it with this run, loads the attachments and opens the data. Only then does the store
//! load the user's state, in [`Attachment::resume`](crate::Attachment::resume).

use firebox_core::{Backend, Context, Error, Record, Result, bail, ensure, warning};
use firebox_events::{ERROR, HandlerId};

use super::beginning::Beginning;
use crate::handler::context::Call;
use crate::handler::registry::{AttachmentRef, attachments};
use crate::snapshot::{ATTACHMENTS, DATA, LOOP, SavedLoop};
use crate::state::loop_state::LoopState;
use crate::state::requests::Requests;
use crate::{Data, Engine, Limit, Outcome, Restored, Start, State};

/// The snapshot that a store has selected.
pub(super) struct Selected {
    store: HandlerId,
    restored: Restored,
}

impl<'e, B: Backend, U, T, O> Engine<'e, B, U, T, O> {
    pub(super) fn select_snapshot(&mut self) -> Result<Option<Selected>> {
        self.parts.run.identity = None;
        for AttachmentRef { id, mut attachment, .. } in attachments(&self.handlers) {
            let mut cx = self.parts.cx(&self.handlers, Call::without_event(id));
            if let Some(restored) = attachment.restore(&mut cx)? {
                return Ok(Some(Selected { store: id, restored }));
            }
        }
        Ok(None)
    }

    pub(super) fn restore(
        &mut self,
        selected: &Selected,
        data: Option<Data<'e, T>>,
        limit: Limit,
    ) -> Result<Beginning> {
        let before = (self.state().clone(), self.parts.run.requests.clone());
        let restored = self.try_restore(selected, data, limit);
        if restored.is_err() {
            (self.parts.run.state, self.parts.run.requests) = before;
            self.release();
        }
        restored.context(|| "cannot resume from the checkpoint")
    }

    fn try_restore(
        &mut self,
        Selected { store, restored }: &Selected,
        data: Option<Data<'e, T>>,
        limit: Limit,
    ) -> Result<Beginning> {
        let Some(first) = restored.records().first() else { bail!("it holds no rank's state") };
        let stored: SavedLoop = first.get(LOOP)?;
        self.parts.run.state = self.restored_state(&stored, data.as_ref(), limit)?;
        let newcomers = self.load_attachments(restored)?;
        if let Some(data) = data {
            self.reader.install(data);
        }
        let mut outcome = match stored.ended {
            Some(Outcome::Finished) if !self.state().has_reached_limit(stored.boundary) => None,
            ended => ended,
        };
        if outcome.is_none() {
            self.reopen_saved_data(&stored, restored)?;
        }

        // A run that had finished goes on under a higher limit, without the request that ended it.
        let is_extended = outcome.is_none() && stored.ended.is_some();
        self.parts.run.requests =
            if is_extended { Requests::default() } else { stored.requests.clone() };
        self.resume_attachments(*store)?;
        let mut boundary = stored.boundary;
        // An attachment has withdrawn its request to end the run, as for a longer patience.
        if outcome == Some(Outcome::Terminated) && !self.should_terminate() {
            (outcome, boundary) = (None, stored.boundary_of_termination());
            self.reopen_saved_data(&stored, restored)?;
        }
        if outcome.is_none() {
            self.warn_of_other_course(&stored);
            self.at = LoopState::restoring(boundary, std::mem::take(&mut self.parts.run.requests));
        }
        Ok(Beginning { start: Start::Restored, newcomers, outcome })
    }

    /// The state to go on with, unless this run differs from the stored one.
    fn restored_state(
        &self,
        stored: &SavedLoop,
        data: Option<&Data<'e, T>>,
        limit: Limit,
    ) -> Result<State> {
        let mut state = self.state().clone();
        let seed = state.seed;
        ensure!(stored.seed == seed, "it was made with seed {}, not {seed}", stored.seed);
        let identity = data.map_or_else(|| self.reader.identity(), Data::identity);
        let was_switched = stored.cursor.was_switched;
        ensure!(
            stored.data == identity,
            "its data was {}{}, but this run's is {identity}; a run on other data, such as another \
             fold, needs a folder of its own",
            stored.data,
            if was_switched { ", which a handler had switched to" } else { "" }
        );
        // After a switch, the epochs keep the length that the first data gave them.
        let new = match was_switched {
            true => limit.epoch_length,
            false => self.epoch_length(data, limit).map_err(Error::new)?,
        };
        if let (Some(held), Some(new)) = (stored.epoch_length, new) {
            ensure!(held == new, "its epochs had {held} iterations, but this run's have {new}");
        }
        state.epoch = stored.epoch;
        state.iteration = stored.iteration;
        state.iteration_in_epoch = stored.iteration_in_epoch;
        (state.updates, state.new_updates) = (stored.updates, 0);
        state.epoch_length = stored.epoch_length;
        state.bound = stored.limit;
        state.firings = stored.firings.clone();
        state.metrics = stored.metrics.clone();
        state.restored_from = Some(stored.iteration);
        state.note_step();
        state.note_update();
        state.replace_bound(limit).map_err(Error::new)?;
        Ok(state)
    }

    /// Warns of each difference that may keep the run from going on as the saved one would have.
    fn warn_of_other_course(&self, stored: &SavedLoop) {
        if self.parts.run.communicator.rank() > 0 {
            return;
        }
        let now = self.setup();
        let saved = stored.setup.as_ref().unwrap_or(&now);
        if saved.backend != now.backend {
            let (then, now) = (&saved.backend, &now.backend);
            warning!("the run began on {then} and continues on {now}, so its bits may differ");
        }
        if !(saved.reseeds && now.reseeds) {
            warning!("without reseeding, a resumed run draws other random numbers");
        }
        for name in saved.removed.iter().filter(|name| !now.removed.contains(name)) {
            warning!("the saved run had removed `{name}`, which the program has attached again");
        }
    }

    /// Returns the attachments that have state but none in the snapshot.
    fn load_attachments(&mut self, restored: &Restored) -> Result<Vec<HandlerId>> {
        let stored = restored.below(ATTACHMENTS)?;
        let names = stored.records().first().map(Record::children);
        let mut unclaimed = Vec::from_iter(names.into_iter().flat_map(|names| names.keys()));
        let mut newcomers = Vec::new();
        for AttachmentRef { id, name, mut attachment } in attachments(&self.handlers) {
            let Some(state) = attachment.state() else { continue };
            let Some(index) = unclaimed.iter().position(|stored| **stored == *name) else {
                warning!("the checkpoint has no state for `{name}`, which starts afresh");
                newcomers.push(id);
                continue;
            };
            unclaimed.remove(index);
            stored.load_part(&name, state, self.parts.run.communicator.rank())?;
        }
        for name in unclaimed {
            warning!("the checkpoint has state for `{name}`, which is not attached");
        }
        Ok(newcomers)
    }

    fn reopen_saved_data(&mut self, stored: &SavedLoop, restored: &Restored) -> Result<()> {
        let first = self.first_position();
        if let Restored::OtherRanks(records) = restored {
            ensure!(
                stored.iteration == 0 || self.reader.deals_shares(),
                "it had {} ranks and this run has {}, but its data, {}, cannot be dealt out again; \
                 resume on as many ranks, or use a `Loader`",
                records.len(),
                first.world_size,
                stored.data
            );
        }
        let is_saved = restored.records().iter().all(|record| record.child(DATA).is_ok());
        match (self.reader.source_state(), is_saved) {
            (Some(state), true) => restored.load_part(DATA, state, first.rank)?,
            (Some(_), false) => warning!("the checkpoint has no state for the data's source"),
            (None, true) => warning!("the checkpoint has state for a source that now has none"),
            (None, false) => {}
        }
        let has_recovered = stored.firings.contains_key(ERROR.name());
        self.reader.seek(stored.cursor.clone(), first, has_recovered)
    }

    /// The store comes first, so that the others find the user's state loaded.
    fn resume_attachments(&mut self, store: HandlerId) -> Result<()> {
        let mut ids = Vec::from_iter(attachments(&self.handlers).map(|found| found.id));
        ids.sort_by_key(|&id| id != store);
        for id in ids {
            let Some(mut found) = AttachmentRef::by_id(&self.handlers, id) else { continue };
            found.attachment.resume(&mut self.parts.cx(&self.handlers, Call::without_event(id)))?;
        }
        Ok(())
    }
}
