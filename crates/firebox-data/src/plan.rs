//! Which items go into which batch on which rank.
//!
//! An [`Order`] gives the items of a pass, [`Lengths`] may regroup them, and they are cut into the
//! batches of all ranks together. None of that depends on the ranks. Each then takes its slice.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use firebox_core::{Result, ensure};
use firebox_engine::{Position, Stream};

use crate::lengths::Lengths;
use crate::order::{Order, Pick, Sequence};

#[derive(Clone, Debug)]
pub(crate) struct Batching {
    pub(crate) order: Order,
    pub(crate) lengths: Option<Arc<Lengths>>,
    /// Over all ranks together.
    pub(crate) batch_size: usize,
    pub(crate) drops_last: bool,
}

impl Batching {
    pub(crate) fn new(items: usize, batch_size: usize) -> Self {
        let order = Order { items, shuffle: None, sampler: None };
        Self { order, lengths: None, batch_size, drops_last: false }
    }

    /// The batches in a pass for one rank.
    pub(crate) fn len(&self, position: &Position) -> Result<usize> {
        if self.has_budget() {
            return Ok(Plan::new(self, *position)?.len());
        }
        let whole = self.order.len() / self.batch_size;
        let rest = if self.drops_last { 0 } else { self.order.len() % self.batch_size };
        let count = |size| usize::from(takes_part(position, size));
        Ok(whole * count(self.batch_size) + count(rest))
    }

    pub(crate) fn gives_each_once(&self) -> bool {
        !self.drops_last && self.order.sampler.is_none()
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.lengths.as_ref().is_some_and(|lengths| lengths.budget.is_some())
    }
}

/// As a part of the loader's identity, which checkpoints hold.
impl fmt::Display for Batching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in batches of {}{}", self.batch_size, self.order)?;
        if let Some(lengths) = &self.lengths {
            write!(f, ", {lengths}")?;
        }
        f.write_str(if self.drops_last { ", full batches only" } else { "" })
    }
}

/// Whether a rank gets anything for a batch of `size` items: a share, or in training a filler.
fn takes_part(position: &Position, size: usize) -> bool {
    size > if position.in_lockstep { 0 } else { position.rank }
}

/// One pass for one rank.
#[derive(Debug)]
pub(crate) struct Plan {
    position: Position,
    sequence: Sequence,
    batches: Batches,
}

/// The places in the sequence of the batches that this rank takes part in.
#[derive(Debug)]
enum Batches {
    Even { count: usize, size: usize, end: usize },
    Listed(Vec<Range<usize>>),
}

impl Plan {
    pub(crate) fn new(batching: &Batching, position: Position) -> Result<Self> {
        let Batching { ref order, ref lengths, batch_size: size, drops_last } = *batching;
        let Position { seed, pass, .. } = position;
        let (sequence, end) = (order.sequence(seed, pass), order.len());
        let even = || batching.len(&position).map(|count| Batches::Even { count, size, end });
        let Some(lengths) = lengths else {
            return Ok(Self { position, sequence, batches: even()? });
        };
        let mut picks = sequence.picks(0..end)?;
        let random = (!order.is_unchanged()).then(|| Stream::new(seed, "batches", [pass, 0, 0]));
        let batches = if batching.has_budget() {
            ensure!(!drops_last, "`drop_last` does not go with a budget, whose batches all differ");
            let mut batches = lengths.fill(&mut picks, size, random);
            batches.retain(|batch| takes_part(&position, batch.len()));
            Batches::Listed(batches)
        } else {
            lengths.group(&mut picks, size, random);
            even()?
        };
        Ok(Self { position, sequence: Sequence::Regrouped(picks), batches })
    }

    pub(crate) fn len(&self) -> usize {
        match &self.batches {
            Batches::Even { count, .. } => *count,
            Batches::Listed(batches) => batches.len(),
        }
    }

    /// How many of the items of `batch` count. Only a filler has none.
    pub(crate) fn samples(&self, batch: usize) -> usize {
        self.share(batch).len()
    }

    /// This rank's items of `batch`. A filler repeats an item that another rank has.
    pub(crate) fn picks(&self, batch: usize) -> Result<Vec<Pick>> {
        let share = self.share(batch);
        self.sequence.picks(if share.is_empty() { share.start - 1..share.start } else { share })
    }

    /// Randomness for one item, which is the same whichever rank or thread loads it.
    pub(crate) fn stream(&self, Pick { index, occasion }: Pick) -> Stream {
        Stream::new(self.position.seed, "item", [self.position.pass, index as u64, occasion])
    }

    /// This rank's places in the sequence: an even slice of the batch, with the lower ranks taking
    /// what is left over.
    fn share(&self, batch: usize) -> Range<usize> {
        let Position { rank, world_size, .. } = self.position;
        let (first, size) = match self.batches {
            Batches::Even { size, end, .. } => (batch * size, size.min(end - batch * size)),
            Batches::Listed(ref batches) => (batches[batch].start, batches[batch].len()),
        };
        let start = |rank: usize| first + size / world_size * rank + rank.min(size % world_size);
        start(rank)..start(rank + 1)
    }
}
