use std::borrow::Cow;
use std::fmt;

use firebox_core::{Backend, Error, HostTensor, Persist, Record, Result, Tensor, Value};

use crate::builtin::load_from_ranks;
use crate::error::blame;
use crate::{Input, IntoInput, Metric};

/// How many batches may wait to be read.
const MAX_WAITING_BATCHES: usize = 256;
/// How many bytes may wait to be read.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// Feeds a [`Metric`] from a backend without making the device wait.
///
/// An update shrinks the batch on the device and queues the rest. The queue is read in one round
/// trip when a value is asked for, or when it holds 256 batches or 16 MiB. Batches are counted one
/// by one and in order, so the moment of that read never changes a result. On a CPU backend
/// nothing is queued.
///
/// A wrong shape fails its own update. A wrong *value*, such as a NaN, fails the call that reads
/// it. Either way only that batch is left out.
///
/// ```
/// use firebox_core::{Host, Value};
/// use firebox_metrics::{Mean, Meter};
///
/// let mut loss = Meter::new(Host::new(), Mean::new())?;
/// for (mean_loss, batch_size) in [(1.0, 3usize), (3.0, 1)] {
///     loss.update((mean_loss, batch_size))?;
/// }
/// assert_eq!(loss.compute()?, Value::Scalar(1.5));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Meter<B: Backend, M> {
    backend: B,
    metric: M,
    waiting: Vec<Input<B::Tensor>>,
    waiting_bytes: usize,
}

impl<B: Backend, M: Metric> Meter<B, M> {
    /// Fails if the metric's settings make no sense.
    pub fn new(backend: B, metric: M) -> Result<Self> {
        named(&metric, metric.validate())?;
        Ok(Self { backend, metric, waiting: Vec::new(), waiting_bytes: 0 })
    }

    /// Adds a batch, such as `(logits, labels)`.
    pub fn update<Via>(&mut self, batch: impl IntoInput<B::Tensor, Via>) -> Result<()> {
        let reduced = named(&self.metric, self.metric.reduce(&self.backend, Input::new(batch)))?;
        let is_free = self.backend.is_cpu() || reduced.unread().next().is_none();
        if is_free && self.waiting.is_empty() {
            let batch = reduced.complete(|tensor| self.backend.read(tensor));
            let counted = batch.and_then(|batch| self.metric.accumulate(&batch));
            return named(&self.metric, counted);
        }
        self.waiting_bytes += reduced.byte_count();
        self.waiting.push(reduced);
        let is_full =
            self.waiting.len() >= MAX_WAITING_BATCHES || self.waiting_bytes >= MAX_WAITING_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Reads and counts the waiting batches. If several are bad, the error is that of the first.
    pub fn flush(&mut self) -> Result<()> {
        let read = self.read()?;
        self.waiting_bytes = 0;
        accumulate(&mut self.metric, self.waiting.drain(..), read)
    }

    /// The value over all batches so far.
    pub fn compute(&mut self) -> Result<Value> {
        self.flush()?;
        named(&self.metric, self.metric.compute())
    }

    /// Adds the batches that another meter has seen.
    pub fn merge(&mut self, other: &Meter<impl Backend, M>) -> Result<()> {
        self.flush()?;
        let merged = self.metric.merge(&*other.settled()?);
        named(&self.metric, merged)
    }

    /// Forgets all batches, waiting or counted.
    pub fn reset(&mut self) {
        self.forget_waiting();
        self.metric.reset();
    }

    fn forget_waiting(&mut self) {
        self.waiting.clear();
        self.waiting_bytes = 0;
    }

    fn read(&self) -> Result<Vec<HostTensor>> {
        let unread: Vec<_> = self.waiting.iter().flat_map(Input::unread).cloned().collect();
        if unread.is_empty() {
            return Ok(Vec::new());
        }
        named(&self.metric, self.backend.read_many(&unread))
    }

    /// The metric as it would be after a flush.
    fn settled(&self) -> Result<Cow<'_, M>> {
        let mut metric = Cow::Borrowed(&self.metric);
        if !self.waiting.is_empty() {
            accumulate(metric.to_mut(), self.waiting.iter().cloned(), self.read()?)?;
        }
        Ok(metric)
    }
}

fn accumulate<T: Tensor>(
    metric: &mut impl Metric,
    batches: impl ExactSizeIterator<Item = Input<T>>,
    read: Vec<HostTensor>,
) -> Result<()> {
    let mut read = read.into_iter();
    let mut next =
        |_: &T| read.next().ok_or_else(|| Error::new("the backend read too few tensors"));
    let mut outcome = Ok(());
    for (age, batch) in (0..batches.len()).rev().zip(batches) {
        let counted = batch.complete(&mut next).and_then(|batch| metric.accumulate(&batch));
        outcome = outcome.and(named(metric, counted).map_err(|error| match age {
            0 => error,
            _ => error.context(format_args!("{age} update(s) before the latest")),
        }));
    }
    outcome
}

fn named<T>(metric: &impl Metric, result: Result<T>) -> Result<T> {
    result.map_err(|error| blame(metric.name(), error))
}

/// A save includes the waiting batches. The states of several ranks are merged on rank 0.
impl<B: Backend, M: Metric> Persist for Meter<B, M> {
    fn save(&self) -> Result<Record> {
        named(&self.metric, self.settled()?.save())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let mut loaded = self.metric.clone();
        named(&self.metric, loaded.load(record))?;
        self.metric = loaded;
        self.forget_waiting();
        Ok(())
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        let loaded = load_from_ranks(&mut self.metric, records, rank);
        named(&self.metric, loaded)?;
        self.forget_waiting();
        Ok(())
    }
}

impl<B: Backend, M: Metric> fmt::Debug for Meter<B, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter")
            .field("metric", &self.metric.name())
            .field("waiting", &self.waiting.len())
            .finish_non_exhaustive()
    }
}
