use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{error, fmt};

use firebox_core::internal::panic::error_of_panic;
use firebox_core::{BoxError, Error, Result, ensure};

/// How many items are asked for at a time when all are read.
const ITEMS_AT_ONCE: usize = 256;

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

    /// The items at `indices`, in that order. A loader asks for each batch this way, so implement
    /// it if that is faster than one item after another, as for a database.
    fn get_many(&self, indices: &[usize]) -> Result<Vec<Self::Item>, BoxError> {
        Ok(indices
            .iter()
            .map(|&index| for_item(index, || self.get(index)))
            .collect::<Result<_>>()?)
    }

    /// A short text that changes when the items do, such as a hash. A checkpoint is refused for a
    /// dataset with another.
    fn fingerprint(&self) -> Option<String> {
        None
    }

    /// Whether an index gives the same item each time. An exact resume and the shares of the ranks
    /// depend on that, so a loader warns if it does not.
    fn repeats(&self) -> bool {
        true
    }

    /// Names the item at `index` in the report of a replay.
    #[doc(hidden)]
    fn place(&self, index: usize) -> String {
        index.to_string()
    }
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

    fn get_many(&self, indices: &[usize]) -> Result<Vec<D::Item>, BoxError> {
        (**self).get_many(indices)
    }

    fn fingerprint(&self) -> Option<String> {
        (**self).fingerprint()
    }

    fn repeats(&self) -> bool {
        (**self).repeats()
    }

    fn place(&self, index: usize) -> String {
        (**self).place(index)
    }
}

pub(crate) type Shared<I> = Arc<dyn Dataset<Item = I>>;

/// The items at `indices`. If `get_many` fails, they are read one by one to name the one that fails.
pub(crate) fn load<I: 'static>(dataset: &Shared<I>, indices: &[usize]) -> Result<Vec<I>> {
    let items = without_panic(|| dataset.get_many(indices)).map_err(|error| {
        if error.find::<BadItem>().is_some() {
            return error;
        }
        let culprit = indices.iter().find_map(|&at| for_item(at, || dataset.get(at)).err());
        culprit.unwrap_or_else(|| error.context(format!("cannot load the items {indices:?}")))
    })?;
    let (given, asked) = (items.len(), indices.len());
    ensure!(given == asked, "the dataset gave {given} items when it was asked for {asked}");
    Ok(items)
}

/// What `key` says of each item, in the dataset's order.
pub(crate) fn scan<I: 'static, K>(dataset: &Shared<I>, key: impl Fn(&I) -> K) -> Result<Vec<K>> {
    let len = dataset.len();
    let mut keys = Vec::new();
    for first in (0..len).step_by(ITEMS_AT_ONCE) {
        let indices = Vec::from_iter((first..len).take(ITEMS_AT_ONCE));
        for (item, index) in load(dataset, &indices)?.iter().zip(first..) {
            keys.push(for_item(index, || Ok(key(item)))?);
        }
    }
    Ok(keys)
}

/// Runs the user's code for the item at `index`.
pub(crate) fn for_item<V>(
    index: usize,
    user_code: impl FnOnce() -> Result<V, BoxError>,
) -> Result<V> {
    without_panic(user_code).map_err(|cause| Error::new(BadItem { index, cause }))
}

/// Turns a panic into an error. Burn's batchers fail by panicking, and on a worker the message would
/// be lost.
pub(crate) fn without_panic<V>(user_code: impl FnOnce() -> Result<V, BoxError>) -> Result<V> {
    Ok(catch_unwind(AssertUnwindSafe(user_code)).map_err(error_of_panic)??)
}

#[derive(Debug)]
struct BadItem {
    index: usize,
    cause: Error,
}

impl fmt::Display for BadItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot load item {}: {}", self.index, self.cause)
    }
}

impl error::Error for BadItem {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}
