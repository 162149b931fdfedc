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
use crate::share::Share;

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
        let count = |size| usize::from(Share::of(size, position).is_some());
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
            batches.retain(|batch| Share::of(batch.len(), &position).is_some());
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
        Share::of(self.places(batch).len(), &self.position).map_or(0, |share| share.samples)
    }

    /// This rank's items of `batch`.
    pub(crate) fn picks(&self, batch: usize) -> Result<Vec<Pick>> {
        let places = self.places(batch);
        let items = Share::of(places.len(), &self.position).map_or(0..0, |share| share.items);
        self.sequence.picks(items.map(|item| places.start + item))
    }

    /// Randomness for one item, which is the same whichever rank or thread loads it.
    pub(crate) fn stream(&self, Pick { index, occasion }: Pick) -> Stream {
        Stream::new(self.position.seed, "item", [self.position.pass, index as u64, occasion])
    }

    /// The places in the sequence of all ranks' items of `batch`.
    fn places(&self, batch: usize) -> Range<usize> {
        match self.batches {
            Batches::Even { size, end, .. } => {
                batch * size..end.min((batch * size).saturating_add(size))
            }
            Batches::Listed(ref batches) => batches[batch].clone(),
        }
    }
}
