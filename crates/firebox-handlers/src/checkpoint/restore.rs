//! Gives every rank the checkpoint that rank 0 has selected, and loads the user's state from it.

use std::fmt;

use firebox_checkpoint::Summary;
use firebox_checkpoint::internal::{self, Snapshot, USER};
use firebox_core::internal::{late, wire};
use firebox_core::{Persist, Record, Result};
use firebox_dist::Communicator;
use firebox_engine::Restored;

use super::exchange::{Exchange, Offer};

/// A checkpoint that the engine has yet to accept. Its large tensors are still on rank 0's disk.
pub(super) struct Selection {
    /// Without the metrics and the score.
    pub(super) summary: Summary,
    records: Restored,
    rank: usize,
    exchange: Exchange,
}

impl Selection {
    /// All ranks call this together. Only rank 0's `selected` counts.
    pub(super) fn share(
        communicator: &Communicator,
        selected: Option<Snapshot>,
    ) -> Result<Option<Self>> {
        let offer = selected.map(|snapshot| Offer::of(&to_message(&snapshot)?)).transpose()?;
        let Offer { outline, tensors } = offer.unwrap_or_default();
        let outline = communicator.broadcast("resume", outline)?;
        if outline.is_empty() {
            return Ok(None);
        }
        let mut exchange = Exchange::begin(communicator, tensors);
        let snapshot = from_message(&exchange.borrow(0, &outline)?)?;
        let (rank, all) = (communicator.rank(), snapshot.ranks());
        let records = match all.len() == communicator.size() {
            true => Restored::Own(all[rank].clone()),
            false => Restored::OtherRanks(all.to_vec()),
        };
        Ok(Some(Self { summary: snapshot.summary().clone(), records, rank, exchange }))
    }

    /// Fails if `user` would refuse its saved state.
    pub(super) fn check(&self, user: &impl Persist) -> Result<()> {
        match &self.records {
            Restored::Own(record) => record.check_part(USER, user),
            Restored::OtherRanks(all) => {
                all.iter().take(1).try_for_each(|r| r.check_part(USER, user))
            }
            _ => Ok(()),
        }
    }

    /// All but the user's state, in memory. All ranks call this together.
    pub(super) fn for_engine(&self) -> Result<Restored> {
        let restored = match &self.records {
            Restored::Own(record) => Restored::Own(without_user(record)?),
            Restored::OtherRanks(all) => {
                Restored::OtherRanks(all.iter().map(without_user).collect::<Result<_>>()?)
            }
            other => other.clone(),
        };
        self.exchange.serve().map(|()| restored)
    }

    /// Loads `user`, if there is one to load. All ranks call this together.
    pub(super) fn apply(self, user: Option<&mut dyn Persist>) -> Result<()> {
        let Self { records, rank, exchange, .. } = self;
        user.map_or(Ok(()), |user| records.load_part(USER, user, rank))?;
        drop(records);
        exchange.end()
    }
}

fn without_user(record: &Record) -> Result<Record> {
    let rest = Offer::of(&record.clone().with_child(USER, Record::new()))?;
    wire::unpack(&rest.outline, &mut |number, _, _| late::fetch(&rest.tensors[number as usize]))
}

fn to_message(snapshot: &Snapshot) -> Result<Record> {
    let Summary { iteration, epoch, stopped, .. } = snapshot.summary();
    let mut message = Record::new().with("summary", &(iteration, epoch, stopped))?;
    for (rank, record) in snapshot.ranks().iter().enumerate() {
        let part = if rank == 0 { record.clone() } else { Snapshot::without_shared(record) };
        message = message.with_child(&rank.to_string(), part);
    }
    Ok(message)
}

fn from_message(message: &Record) -> Result<Snapshot> {
    let (iteration, epoch, stopped) = message.get("summary")?;
    let mut summary = internal::summary(iteration, epoch);
    summary.stopped = stopped;
    let ranks = (0..message.children().len()).map(|rank| message.child(&rank.to_string()).cloned());
    Snapshot::new(summary, ranks.collect::<Result<_>>()?)
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection").field("summary", &self.summary).finish_non_exhaustive()
    }
}
