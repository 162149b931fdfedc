//! What the loader and the stream have in common: their limits, and a rank's share of a batch.

use std::ops::Range;

use firebox_core::{Result, ensure};
use firebox_engine::Position;

/// More threads than this is a mistake, such as a batch size in the wrong place.
const MAX_WORKERS: usize = 256;

pub(crate) fn check_workers(workers: usize, prefetch: usize) -> Result<()> {
    ensure!(prefetch > 0, "a worker must be allowed to prefetch 1 batch or more, not 0");
    ensure!(workers <= MAX_WORKERS, "a loader has at most {MAX_WORKERS} workers, not {workers}");
    Ok(())
}

pub(crate) fn check_batch_size(size: usize, position: &Position) -> Result<()> {
    let Position { rank, world_size: ranks, in_lockstep, .. } = *position;
    ensure!(size > 0, "the batch size must be 1 or more, not 0");
    ensure!(rank < ranks, "there is no rank {rank} among {ranks}");
    ensure!(
        size >= ranks || !in_lockstep,
        "a batch of {size} cannot be shared among {ranks} ranks: the batch size is that of all \
         ranks together"
    );
    Ok(())
}

/// A rank's even slice of a batch. The lower ranks take what is left over.
#[derive(Clone, Debug)]
pub(crate) struct Share {
    /// For a filler it is the batch's last item, which another rank has too.
    pub(crate) items: Range<usize>,
    /// How many of the items count. Only a filler has none.
    pub(crate) samples: usize,
}

impl Share {
    /// `None` if the rank gets nothing of a batch of `size`, not even a filler.
    pub(crate) fn of(size: usize, position: &Position) -> Option<Self> {
        let Position { rank, world_size, in_lockstep, .. } = *position;
        let start = |rank: usize| size / world_size * rank + rank.min(size % world_size);
        let items = start(rank)..start(rank + 1);
        if !items.is_empty() {
            return Some(Self { samples: items.len(), items });
        }
        (in_lockstep && size > 0).then(|| Self { items: size - 1..size, samples: 0 })
    }
}
