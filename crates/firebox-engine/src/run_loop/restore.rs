//! Going on from a snapshot.

use firebox_core::{Backend, Context, Error, Record, Result, bail, ensure, warning};
use firebox_events::HandlerId;

use crate::cx::Call;
use crate::hooks::{Lent, attachments};
use crate::launch::Beginning;
use crate::phase::Loop;
use crate::requests::Requests;
use crate::snapshot::{ATTACHMENTS, LOOP, SavedLoop};
use crate::{Data, Engine, Limit, Outcome, Start, State};

/// The [records](crate::Snapshot::record) of a snapshot to go on from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Restored {
    /// This rank's record, from a run with as many ranks as this one.
    Own(Record),
    /// Each rank's record, from a run with another number of ranks.
    OtherRanks(Vec<Record>),
}

impl<'e, B: Backend, U, T, O> Engine<'e, B, U, T, O> {
    pub(crate) fn ask_for_snapshot(&mut self) -> Result<Option<Restored>> {
        for Lent { id, mut attachment, .. } in attachments(&self.hooks) {
            let mut cx = self.lent.cx(&self.hooks, Call::without_event(id));
            if let Some(saved) = attachment.restore(&mut cx)? {
                return Ok(Some(saved));
            }
        }
        Ok(None)
    }

    pub(crate) fn restore(
        &mut self,
        saved: &Restored,
        data: Option<Data<'e, T>>,
        limit: Limit,
    ) -> Result<Beginning> {
        let restored = self.try_restore(saved, data, limit);
        restored.inspect_err(|_| self.release()).context(|| "cannot resume from the checkpoint")
    }

    fn try_restore(
        &mut self,
        saved: &Restored,
        data: Option<Data<'e, T>>,
        limit: Limit,
    ) -> Result<Beginning> {
        let records: Vec<&Record> = match saved {
            Restored::Own(record) => vec![record],
            Restored::OtherRanks(records) => records.iter().collect(),
        };
        let Some(first) = records.first() else { bail!("it holds no rank's state") };
        let stored: SavedLoop = first.get(LOOP)?;
        let state = self.restored_state(&stored, data.as_ref(), limit)?;
        let newcomers = self.load_attachments(&records, matches!(saved, Restored::Own(_)))?;

        self.lent.run.state = state;
        if let Some(data) = data {
            self.feed.install(data);
        }
        let outcome = match stored.ended {
            Some(Outcome::Finished) if !self.state().has_reached_limit(stored.boundary) => None,
            ended => ended,
        };
        if outcome.is_some() {
            self.lent.run.requests = stored.requests;
        } else {
            let requests =
                if stored.ended.is_some() { Requests::default() } else { stored.requests };
            self.at = Loop::restoring(stored.boundary, requests);
            self.feed.seek(stored.cursor, self.first_position())?;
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
        let identity = data.map_or_else(|| self.feed.identity(), Data::identity);
        let was_switched = stored.cursor.was_switched;
        ensure!(
            stored.data == identity,
            "its data was {}{}, but this run's is {identity}",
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
        state.epoch_length = stored.epoch_length;
        state.bound = stored.limit;
        state.firings = stored.firings.clone();
        state.metrics = stored.metrics.clone();
        state.restored_from = Some(stored.iteration);
        state.replace_bound(limit).map_err(Error::new)?;
        Ok(state)
    }

    /// Returns the attachments that have state but none in the snapshot.
    fn load_attachments(&mut self, records: &[&Record], is_own: bool) -> Result<Vec<HandlerId>> {
        let stored: Vec<_> = records.iter().map(|r| r.child(ATTACHMENTS)).collect::<Result<_>>()?;
        let mut unclaimed: Vec<_> = stored[0].children().keys().collect();
        let mut newcomers = Vec::new();
        for Lent { id, name, mut attachment } in attachments(&self.hooks) {
            let Some(state) = attachment.state() else { continue };
            let Some(index) = unclaimed.iter().position(|stored| **stored == *name) else {
                warning!("the checkpoint has no state for `{name}`, which starts afresh");
                newcomers.push(id);
                continue;
            };
            unclaimed.remove(index);
            if is_own {
                stored[0].load_part(&name, state)?;
            } else {
                let rank = self.lent.run.communicator.rank();
                Record::load_part_from_ranks(&stored, rank, &name, state)?;
            }
        }
        for name in unclaimed {
            warning!("the checkpoint has state for `{name}`, which is not attached");
        }
        Ok(newcomers)
    }
}
