use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use firebox_core::internal::panic::error_of_panic;
use firebox_core::{BoxError, Context, Result, bail, ensure};
use firebox_engine::{Position, Source, Stream};

use crate::Dataset;
use crate::plan::{Batching, Plan};
use crate::prefetch::Prefetch;

/// More threads than this is a mistake, such as a batch size in the wrong place.
const MAX_WORKERS: usize = 256;

/// The stream is made by the first augmentation, and shared with those after it.
type Get<I> = Arc<dyn Fn(usize, &Plan, &mut Option<Stream>) -> Result<I, BoxError> + Send + Sync>;
type Collate<I, T> = Arc<dyn Fn(Vec<I>) -> Result<T, BoxError> + Send + Sync>;

/// Turns the items `I` of a [`Dataset`] into batches `T`.
///
/// The order follows from the engine's seed and the pass. With several ranks the batch size is that
/// of all ranks together, and each rank loads its slice of every batch. Clones share the dataset.
///
/// ```
/// use firebox_core::Host;
/// use firebox_data::Loader;
/// use firebox_engine::{Engine, Limit};
///
/// let loader = Loader::new(Vec::from_iter(1..=10), 4).shuffle().workers(2);
/// let mut engine = Engine::new(Host::new(), 0, |cx, batch: &Vec<u32>| {
///     *cx.user += batch.iter().sum::<u32>();
///     Ok(())
/// });
/// engine.run(loader, Limit::epochs(1))?;
/// assert_eq!((*engine.user(), engine.state().iteration()), (55, 3));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Loader<I, T> {
    get: Get<I>,
    collate: Collate<I, T>,
    settings: Settings,
    pass: Option<Pass<T>>,
}

#[derive(Clone, Debug)]
struct Settings {
    batching: Batching,
    workers: usize,
    prefetch: usize,
    label: Option<String>,
}

impl Settings {
    fn label(&self) -> String {
        self.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default()
    }
}

struct Pass<T> {
    plan: Arc<Plan>,
    next: usize,
    prefetch: Option<Prefetch<T>>,
}

impl<I: 'static> Loader<I, Vec<I>> {
    /// A loader whose batches are vectors of `batch_size` items, in the dataset's order.
    pub fn new(dataset: impl Dataset<Item = I>, batch_size: usize) -> Self {
        let batching =
            Batching { items: dataset.len(), batch_size, shuffles: false, drops_last: false };
        Self {
            get: Arc::new(move |index, _, _| dataset.get(index)),
            collate: Arc::new(Ok),
            settings: Settings { batching, workers: 0, prefetch: 2, label: None },
            pass: None,
        }
    }
}

impl<I: 'static, T: 'static> Loader<I, T> {
    /// Passes each batch through `collate`, on the worker threads if there are any.
    #[must_use]
    pub fn collate<V>(
        self,
        collate: impl Fn(T) -> Result<V, BoxError> + Send + Sync + 'static,
    ) -> Loader<I, V> {
        let Self { get, collate: first, settings, .. } = self;
        Loader { get, collate: Arc::new(move |items| collate(first(items)?)), settings, pass: None }
    }

    /// Changes each item before it is batched, with random numbers that depend on the seed, the
    /// pass and the item's index. Use these rather than the backend's, which all threads share.
    #[must_use]
    pub fn augment(self, augment: impl Fn(I, &mut Stream) -> I + Send + Sync + 'static) -> Self {
        let get = self.get;
        let get: Get<I> = Arc::new(move |index, plan, stream| {
            let item = get(index, plan, stream)?;
            Ok(augment(item, stream.get_or_insert_with(|| plan.stream(index))))
        });
        Self { get, ..self }
    }

    /// Takes the items in a new random order in each pass.
    #[must_use]
    pub fn shuffle(mut self) -> Self {
        self.settings.batching.shuffles = true;
        self
    }

    /// Leaves out the last batch of a pass if it is not full.
    #[must_use]
    pub fn drop_last(mut self) -> Self {
        self.settings.batching.drops_last = true;
        self
    }

    /// Loads on `threads` threads, up to 256. The default, 0, loads on the training thread.
    #[must_use]
    pub fn workers(mut self, threads: usize) -> Self {
        self.settings.workers = threads;
        self
    }

    /// Lets each worker hold up to `batches` batches that are not needed yet. The default is 2.
    #[must_use]
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = batches;
        self
    }

    /// Names the dataset, so that a checkpoint can tell it from another of the same size.
    #[must_use]
    pub fn labelled(mut self, label: impl Into<String>) -> Self {
        self.settings.label = Some(label.into());
        self
    }
}

impl<I: 'static, T: Send + 'static> Loader<I, T> {
    /// The batches of one pass, without an engine: those that a lone process with seed 0 gets first.
    ///
    /// ```
    /// let loader = firebox_data::Loader::new(vec!['a', 'b', 'c'], 2);
    /// let batches = loader.batches()?.collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(batches, [vec!['a', 'b'], vec!['c']]);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<T>> + use<I, T>> {
        let mut loader = self.clone();
        loader.open(&Position::default())?;
        Ok(std::iter::from_fn(move || loader.next().transpose()))
    }
}

impl<I: 'static, T: Send + 'static> Source<T> for Loader<I, T> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.close();
        let Settings { batching, workers, prefetch, .. } = self.settings;
        let (batch_size, ranks) = (batching.batch_size, position.world_size);
        ensure!(batch_size > 0, "the batch size must be 1 or more, not 0");
        ensure!(prefetch > 0, "a worker must be allowed to prefetch 1 batch or more, not 0");
        ensure!(
            workers <= MAX_WORKERS,
            "a loader has at most {MAX_WORKERS} workers, not {workers}"
        );
        ensure!(position.rank < ranks, "there is no rank {} among {ranks}", position.rank);
        ensure!(
            batch_size >= ranks || !position.in_lockstep,
            "a batch of {batch_size} cannot be shared among {ranks} ranks: the batch size is that \
             of all ranks together"
        );
        let plan = Arc::new(Plan::new(batching, *position));
        let (next, len) = (usize::try_from(position.offset).unwrap_or(usize::MAX), plan.len());
        ensure!(next <= len, "cannot seek to batch {next} in a pass of {len}");
        let prefetch = (workers > 0).then(|| {
            let (get, collate, plan) = (self.get.clone(), self.collate.clone(), plan.clone());
            Prefetch::start(next..len, workers, prefetch, move |batch| {
                load(&get, &collate, &plan, batch)
            })
        });
        self.pass = Some(Pass { plan, next, prefetch: prefetch.transpose()? });
        Ok(())
    }

    fn next(&mut self) -> Result<Option<T>> {
        let Some(pass) = &mut self.pass else { bail!("the loader has not been opened") };
        if pass.next == pass.plan.len() {
            return Ok(None);
        }
        pass.next += 1;
        match &mut pass.prefetch {
            Some(prefetch) => prefetch.next().map(Some),
            None => load(&self.get, &self.collate, &pass.plan, pass.next - 1).map(Some),
        }
    }

    fn len(&self, position: &Position) -> Option<u64> {
        let batching = self.settings.batching;
        // A batch size of zero is reported on opening.
        (batching.batch_size > 0).then(|| batching.len(position) as u64)
    }

    fn batch_size(&self) -> Option<usize> {
        let pass = self.pass.as_ref()?;
        Some(pass.plan.samples(pass.next.checked_sub(1)?))
    }

    fn identity(&self) -> String {
        let Batching { items, batch_size, shuffles, drops_last } = self.settings.batching;
        format!(
            "{items} items{} in batches of {batch_size}{}{}",
            self.settings.label(),
            if shuffles { ", shuffled" } else { "" },
            if drops_last { ", full batches only" } else { "" },
        )
    }

    fn describe_items(&self) -> String {
        let Batching { items, drops_last, .. } = self.settings.batching;
        // Which items are dropped depends on the batches and their order.
        if drops_last { self.identity() } else { format!("{items} items{}", self.settings.label()) }
    }

    fn deals_shares(&self) -> bool {
        true
    }

    fn close(&mut self) {
        self.pass = None;
    }
}

fn load<I, T>(get: &Get<I>, collate: &Collate<I, T>, plan: &Plan, batch: usize) -> Result<T> {
    let items = plan.indices(batch).map(|index| {
        without_panic(|| get(index, plan, &mut None))
            .context(|| format!("cannot load item {index}"))
    });
    let items = items.collect::<Result<_>>()?;
    without_panic(|| collate(items))
        .context(|| format!("cannot batch the items {:?}", Vec::from_iter(plan.indices(batch))))
}

/// Burn's batchers can only panic, and on a worker that would lose the message.
fn without_panic<V>(user_code: impl FnOnce() -> Result<V, BoxError>) -> Result<V> {
    Ok(catch_unwind(AssertUnwindSafe(user_code)).map_err(error_of_panic)??)
}

/// The clone is not opened.
impl<I, T> Clone for Loader<I, T> {
    fn clone(&self) -> Self {
        let Self { get, collate, settings, .. } = self;
        Self { get: get.clone(), collate: collate.clone(), settings: settings.clone(), pass: None }
    }
}

impl<I, T> fmt::Debug for Loader<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("settings", &self.settings).finish_non_exhaustive()
    }
}
