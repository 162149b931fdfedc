//! Brings the state of all ranks to rank 0, the only one that touches the disk.

use firebox_checkpoint::internal::Snapshot;
use firebox_core::{Record, Result};
use firebox_dist::Communicator;
use firebox_engine::internal::all_gather;

use super::exchange::{Exchange, Offer};

/// On rank 0, the record of each rank; elsewhere none. The others do not send what all share.
pub(super) fn records(communicator: &Communicator, own: Record) -> Result<Vec<Record>> {
    if communicator.size() == 1 {
        return Ok(vec![own]);
    }
    let is_first = communicator.rank() == 0;
    let offer =
        if is_first { Offer::default() } else { Offer::of(&Snapshot::without_shared(&own))? };
    let outlines = communicator.all_gather("checkpoint", &offer.outline)?;
    let (mut exchange, mut records) = (Exchange::begin(communicator, offer.tensors), Vec::new());
    if is_first {
        records.push(own);
        for (rank, outline) in outlines.iter().enumerate().skip(1) {
            records.push(exchange.borrow(rank, outline)?);
        }
    }
    exchange.end().map(|()| records)
}

/// The signal of the lowest rank that has caught one.
pub(super) fn signal(communicator: &Communicator, own: Option<i32>) -> Result<Option<i32>> {
    Ok(all_gather(communicator, "signal", &own)?.into_iter().flatten().next())
}
