//! Which item comes at which place of a pass, before the pass is cut into batches.

use std::fmt;
use std::sync::Arc;

use firebox_core::Result;
use firebox_engine::Stream;

use crate::permutation::Permutation;
use crate::sampler::{Draw, Sampler};

#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub(crate) items: usize,
    pub(crate) shuffle: Option<Shuffle>,
    /// A sampler decides the order too, so `shuffle` then has no effect.
    pub(crate) sampler: Option<Arc<Sampler>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shuffle {
    Listed,
    Lazy,
}

/// An item in a pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    pub(crate) index: usize,
    /// Gives each draw of the same item its own augmentation. It is 0 without a sampler.
    pub(crate) occasion: u64,
}

/// The order of one pass.
#[derive(Debug)]
pub(crate) enum Sequence {
    Unchanged,
    Listed(Vec<usize>),
    Permuted(Permutation),
    Drawn { sampler: Arc<Sampler>, seed: u64, pass: u64 },
    Regrouped(Vec<Pick>),
}

impl Order {
    /// The items in a pass.
    pub(crate) fn len(&self) -> usize {
        self.sampler.as_ref().map_or(self.items, |sampler| sampler.draws)
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        self.shuffle.is_none() && self.sampler.is_none()
    }

    pub(crate) fn sequence(&self, seed: u64, pass: u64) -> Sequence {
        let mut random = Stream::new(seed, "shuffle", [pass, 0, 0]);
        match (self.sampler.clone(), self.shuffle) {
            (Some(sampler), _) => Sequence::Drawn { sampler, seed, pass },
            (None, None) => Sequence::Unchanged,
            (None, Some(Shuffle::Lazy)) => {
                Sequence::Permuted(Permutation::new(self.items as u64, random.bits()))
            }
            (None, Some(Shuffle::Listed)) => {
                let mut indices = Vec::from_iter(0..self.items);
                random.shuffle(&mut indices);
                Sequence::Listed(indices)
            }
        }
    }
}

/// As a part of the loader's identity.
impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.sampler, self.shuffle) {
            (Some(sampler), _) => write!(f, ", {sampler}"),
            (None, None) => Ok(()),
            (None, Some(Shuffle::Lazy)) => f.write_str(", shuffled lazily"),
            (None, Some(Shuffle::Listed)) => f.write_str(", shuffled"),
        }
    }
}

impl Sequence {
    pub(crate) fn picks(&self, places: impl Iterator<Item = usize>) -> Result<Vec<Pick>> {
        places.map(|place| self.pick(place)).collect()
    }

    fn pick(&self, place: usize) -> Result<Pick> {
        let once = |index| Pick { index, occasion: 0 };
        Ok(match *self {
            Self::Unchanged => once(place),
            Self::Listed(ref indices) => once(indices[place]),
            Self::Permuted(ref permutation) => once(permutation.get(place as u64) as usize),
            Self::Drawn { ref sampler, seed, pass } => {
                let index = sampler.index(Draw { seed, pass, place })?;
                Pick { index, occasion: place as u64 + 1 }
            }
            Self::Regrouped(ref picks) => picks[place],
        })
    }
}
