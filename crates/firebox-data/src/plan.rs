//! Which items go into which batch on which rank.

use std::ops::Range;

use firebox_engine::{Position, Stream};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Batching {
    pub(crate) items: usize,
    /// Over all ranks together.
    pub(crate) batch_size: usize,
    pub(crate) shuffles: bool,
    pub(crate) drops_last: bool,
}

impl Batching {
    /// The batches in a pass for one rank.
    pub(crate) fn len(&self, position: &Position) -> usize {
        let whole = self.items / self.batch_size;
        let rest = if self.drops_last { 0 } else { self.items % self.batch_size };
        if position.in_lockstep {
            return whole + usize::from(rest > 0);
        }
        // A rank has a share of each batch with more items than there are ranks below it.
        let has_share = |size: usize| usize::from(size > position.rank);
        whole * has_share(self.batch_size) + has_share(rest)
    }
}

/// One pass for one rank.
#[derive(Debug)]
pub(crate) struct Plan {
    batching: Batching,
    position: Position,
    /// `None` is the order of the dataset.
    order: Option<Vec<usize>>,
}

impl Plan {
    pub(crate) fn new(batching: Batching, position: Position) -> Self {
        let order = batching.shuffles.then(|| {
            let mut order = Vec::from_iter(0..batching.items);
            Stream::new(position.seed, "shuffle", [position.pass, 0, 0]).shuffle(&mut order);
            order
        });
        Self { batching, position, order }
    }

    pub(crate) fn len(&self) -> usize {
        self.batching.len(&self.position)
    }

    /// How many of the items of `batch` count. Only a filler has none.
    pub(crate) fn samples(&self, batch: usize) -> usize {
        self.share(batch).len()
    }

    /// The dataset's indices for `batch`. A filler repeats an item that another rank has.
    pub(crate) fn indices(&self, batch: usize) -> impl Iterator<Item = usize> {
        let share = self.share(batch);
        let places = if share.is_empty() { share.start - 1..share.start } else { share };
        places.map(|place| self.order.as_ref().map_or(place, |order| order[place]))
    }

    /// Randomness for one item, which is the same whichever rank or thread loads it.
    pub(crate) fn stream(&self, index: usize) -> Stream {
        Stream::new(self.position.seed, "item", [self.position.pass, index as u64, 0])
    }

    /// This rank's places in the order: an even slice of the batch, with the lower ranks taking
    /// what is left over.
    fn share(&self, batch: usize) -> Range<usize> {
        let Position { rank, world_size, .. } = self.position;
        let first = batch * self.batching.batch_size;
        let size = self.batching.batch_size.min(self.batching.items - first);
        let start = |rank: usize| first + size / world_size * rank + rank.min(size % world_size);
        start(rank)..start(rank + 1)
    }
}
