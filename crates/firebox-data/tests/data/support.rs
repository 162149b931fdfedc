use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use firebox_core::BoxError;
use firebox_data::{Dataset, Loader};
use firebox_engine::{Position, Source};

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) type Numbers = Loader<usize, Vec<usize>>;

/// A loader of the numbers below `items`.
pub(crate) fn numbers(items: usize, batch_size: usize) -> Numbers {
    Loader::new(Vec::from_iter(0..items), batch_size)
}

/// The default position, after `change`.
pub(crate) fn at(change: impl FnOnce(&mut Position)) -> Position {
    let mut position = Position::default();
    change(&mut position);
    position
}

/// The batches from `position` to the end of the pass.
pub(crate) fn pass<T>(mut source: impl Source<T>, position: Position) -> Vec<T> {
    source.open(&position).unwrap();
    Vec::from_iter(std::iter::from_fn(|| source.next().unwrap()))
}

/// The numbers below a length, which remember when they are read.
pub(crate) struct Watched {
    len: usize,
    read: Mutex<Vec<usize>>,
    grew: Condvar,
}

impl Watched {
    pub(crate) fn new(len: usize) -> Arc<Self> {
        Arc::new(Self { len, read: Mutex::default(), grew: Condvar::new() })
    }

    /// The indices that have been read, sorted, as soon as there are `count` or more.
    pub(crate) fn read(&self, count: usize) -> Vec<usize> {
        let read = self.read.lock().unwrap();
        let waited = self.grew.wait_timeout_while(read, PATIENCE, |read| read.len() < count);
        let mut read = waited.unwrap().0.clone();
        assert!(read.len() >= count, "only {read:?} were read");
        read.sort_unstable();
        read
    }
}

impl Dataset for Watched {
    type Item = usize;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<usize, BoxError> {
        self.read.lock().unwrap().push(index);
        self.grew.notify_all();
        Ok(index)
    }
}
