use std::sync::Arc;

use firebox_core::BoxError;

/// Items by index. The Burn adapters provide it for Burn's own datasets.
///
/// ```
/// use firebox_data::{Dataset, Loader};
///
/// struct Squares;
///
/// impl Dataset for Squares {
///     type Item = usize;
///
///     fn len(&self) -> usize { 100 }
///     fn get(&self, index: usize) -> Result<usize, firebox_core::BoxError> { Ok(index * index) }
/// }
///
/// assert_eq!(Loader::new(Squares, 4).batches()?.next().transpose()?, Some(vec![0, 1, 4, 9]));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of firebox's datasets",
    note = "pass a `Vec`, wrap a Burn dataset in the adapter's `BurnDataset`, or implement `Dataset`"
)]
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
