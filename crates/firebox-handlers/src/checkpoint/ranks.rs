//! Moves state between rank 0, the only one that touches the disk, and the other ranks.

use firebox_checkpoint::Summary;
use firebox_checkpoint::internal::Snapshot;
use firebox_core::{Record, Result};
use firebox_dist::Communicator;

/// The record of each rank, and the first signal that any has caught. Only rank 0's result holds
/// the records that all ranks share.
pub(super) fn gather(
    communicator: &Communicator,
    own: Record,
    signal: Option<i32>,
) -> Result<(Vec<Record>, Option<i32>)> {
    if communicator.size() == 1 {
        return Ok((vec![own], signal));
    }
    let is_first = communicator.rank() == 0;
    let state = if is_first { Record::new() } else { Snapshot::without_shared(&own) };
    let message = Record::new().with_child("state", state).with("signal", &signal)?;
    let (mut records, mut signal) = (Vec::new(), None);
    for message in communicator.all_gather("checkpoint", &message.to_bytes()?)? {
        let message = Record::from_bytes(&message)?;
        records.push(message.child("state")?.clone());
        signal = signal.or(message.get("signal")?);
    }
    if is_first {
        records[0] = own;
    }
    Ok((records, signal))
}

/// Gives every rank the snapshot of rank 0, without the summary's metrics and score.
pub(super) fn broadcast(
    communicator: &Communicator,
    snapshot: Option<Snapshot>,
) -> Result<Option<Snapshot>> {
    if communicator.size() == 1 {
        return Ok(snapshot);
    }
    let bytes = snapshot.as_ref().map(pack).transpose()?.unwrap_or_default();
    let bytes = communicator.broadcast("resume", bytes)?;
    if snapshot.is_some() || bytes.is_empty() { Ok(snapshot) } else { unpack(&bytes).map(Some) }
}

fn pack(snapshot: &Snapshot) -> Result<Vec<u8>> {
    let Summary { iteration, epoch, stopped, .. } = snapshot.summary();
    let mut message = Record::new().with("summary", &(iteration, epoch, stopped))?;
    for (rank, record) in snapshot.ranks().iter().enumerate() {
        let part = if rank == 0 { record.clone() } else { Snapshot::without_shared(record) };
        message = message.with_child(&rank.to_string(), part);
    }
    message.to_bytes()
}

fn unpack(bytes: &[u8]) -> Result<Snapshot> {
    let message = Record::from_bytes(bytes)?;
    let (iteration, epoch, stopped) = message.get("summary")?;
    let mut summary = Summary::new(iteration, epoch);
    summary.stopped = stopped;
    let ranks = (0..message.children().len()).map(|rank| message.child(&rank.to_string()).cloned());
    Snapshot::new(summary, ranks.collect::<Result<_>>()?)
}
