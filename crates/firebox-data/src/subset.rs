use std::fmt;
use std::sync::Arc;

use firebox_core::BoxError;

use crate::dataset::{Dataset, Shared};
use crate::fingerprint::Fingerprint;

/// One part of a [`Split`](crate::Split) dataset, in that dataset's order. Clones share the items.
pub struct Subset<I> {
    whole: Shared<I>,
    indices: Arc<[usize]>,
}

impl<I> Subset<I> {
    pub(crate) fn new(whole: Shared<I>, indices: Vec<usize>) -> Self {
        Self { whole, indices: indices.into() }
    }

    /// Where its items are in the whole dataset.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    fn in_whole(&self, index: usize) -> Result<usize, BoxError> {
        Ok(*self.indices().get(index).ok_or("there is no such item")?)
    }
}

impl<I: 'static> Dataset for Subset<I> {
    type Item = I;

    fn len(&self) -> usize {
        self.indices().len()
    }

    fn get(&self, index: usize) -> Result<I, BoxError> {
        self.whole.get(self.in_whole(index)?)
    }

    fn get_many(&self, indices: &[usize]) -> Result<Vec<I>, BoxError> {
        let indices = indices.iter().map(|&index| self.in_whole(index));
        self.whole.get_many(&indices.collect::<Result<Vec<_>, _>>()?)
    }

    fn fingerprint(&self) -> Option<String> {
        let whole =
            self.whole.fingerprint().unwrap_or_else(|| format!("{} items", self.whole.len()));
        Some(format!("part {} of {whole}", Fingerprint::of_indices(&self.indices)))
    }

    fn repeats(&self) -> bool {
        self.whole.repeats()
    }

    fn place(&self, index: usize) -> String {
        self.whole.place(self.in_whole(index).unwrap_or(index))
    }
}

impl<I> Clone for Subset<I> {
    fn clone(&self) -> Self {
        Self { whole: self.whole.clone(), indices: self.indices.clone() }
    }
}

impl<I> fmt::Debug for Subset<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subset").field("len", &self.indices().len()).finish_non_exhaustive()
    }
}
