use std::sync::Arc;

use firebox_core::BoxError;

/// Items by index. The Burn adapters provide it for Burn's own datasets.
pub trait Dataset: Send + Sync + 'static {
    /// One sample.
    type Item;

    /// The number of items.
    fn len(&self) -> usize;

    /// Whether there are no items.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`, which is below [`len`](Self::len).
    fn get(&self, index: usize) -> Result<Self::Item, BoxError>;
}

impl<I: Clone + Send + Sync + 'static> Dataset for Vec<I> {
    type Item = I;

    fn len(&self) -> usize {
        self.as_slice().len()
    }

    fn get(&self, index: usize) -> Result<I, BoxError> {
        Ok(self.as_slice().get(index).ok_or("there is no such item")?.clone())
    }
}

impl<D: Dataset + ?Sized> Dataset for Arc<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        (**self).len()
    }

    fn get(&self, index: usize) -> Result<D::Item, BoxError> {
        (**self).get(index)
    }
}
