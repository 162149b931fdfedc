//! The loader of a dataset.
//!
//! Opening it makes a [`Plan`], which gives the indices of any batch of the pass. A batch is then a
//! function of its number, so workers can load batches in any order and a resume loads no
//! used batch.

pub(crate) mod each_once;
mod samplers;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use firebox_core::internal::probe::{Samples, is_replay};
use firebox_core::{BoxError, Context, Result, bail, ensure, warning};
use firebox_engine::{Position, Source, Stream};

use crate::dataset::{self, Dataset, Shared, for_item, without_panic};
use crate::order::Shuffle;
use crate::plan::{Batching, Plan};
use crate::prefetch::Prefetch;
use crate::share::{check_batch_size, check_workers};

type Augment<I> = Arc<dyn Fn(I, &mut Stream) -> I + Send + Sync>;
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
    stages: Stages<I, T>,
    settings: Settings,
    pass: Option<Pass<T>>,
}

/// From indices to a batch.
struct Stages<I, T> {
    dataset: Shared<I>,
    augments: Vec<Augment<I>>,
    collate: Collate<I, T>,
}

#[derive(Clone, Debug)]
struct Settings {
    batching: Batching,
    workers: usize,
    prefetch: usize,
    label: Option<String>,
    fingerprint: Option<String>,
    /// Why a sampler could not be set up. It is reported on opening, like any bad setting.
    refusal: Option<String>,
    /// Set for a dataset that does not repeat, until this loader or a clone has warned of it.
    owes_warning: Arc<AtomicBool>,
}

impl Settings {
    fn items(&self) -> String {
        let remarks = [&self.label, &self.fingerprint].into_iter().flatten();
        let remarks = String::from_iter(remarks.map(|remark| format!(" ({remark})")));
        format!("{} items{remarks}", self.batching.order.items)
    }

    fn check(&self, position: &Position) -> Result<()> {
        if let Some(refusal) = &self.refusal {
            bail!("{refusal}");
        }
        check_batch_size(self.batching.batch_size, position)?;
        check_workers(self.workers, self.prefetch)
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
        let settings = Settings {
            batching: Batching::new(dataset.len(), batch_size),
            workers: 0,
            prefetch: 2,
            label: None,
            fingerprint: dataset.fingerprint(),
            refusal: None,
            owes_warning: Arc::new(AtomicBool::new(!dataset.repeats())),
        };
        let stages =
            Stages { dataset: Arc::new(dataset), augments: Vec::new(), collate: Arc::new(Ok) };
        Self { stages, settings, pass: None }
    }
}

impl<I: 'static, T: 'static> Loader<I, T> {
    /// Passes each batch through `collate`, on the worker threads if there are any.
    #[must_use]
    pub fn collate<V>(
        self,
        collate: impl Fn(T) -> Result<V, BoxError> + Send + Sync + 'static,
    ) -> Loader<I, V> {
        let Stages { dataset, augments, collate: first } = self.stages;
        let collate = Arc::new(move |items| collate(first(items)?));
        Loader {
            stages: Stages { dataset, augments, collate },
            settings: self.settings,
            pass: None,
        }
    }

    /// Changes each item before it is batched, with random numbers that depend on the seed, the
    /// pass and the item's index. Use these rather than the backend's, which all threads share.
    #[must_use]
    pub fn augment(
        mut self,
        augment: impl Fn(I, &mut Stream) -> I + Send + Sync + 'static,
    ) -> Self {
        self.stages.augments.push(Arc::new(augment));
        self
    }

    /// Takes the items in a new random order in each pass.
    #[must_use]
    pub fn shuffle(mut self) -> Self {
        self.settings.batching.order.shuffle = Some(Shuffle::Listed);
        self
    }

    /// Like [`shuffle`](Self::shuffle) with another order, which is computed as it is needed. It
    /// takes no memory for each item, and no time at the start of a pass.
    #[must_use]
    pub fn shuffle_lazily(mut self) -> Self {
        self.settings.batching.order.shuffle = Some(Shuffle::Lazy);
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
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or a sampler could not be set up. The methods that set them
    /// never fail by themselves.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<T>> + use<I, T>> {
        let mut loader = self.clone();
        loader.open(&Position::default())?;
        Ok(std::iter::from_fn(move || loader.next().transpose()))
    }
}

impl<I: 'static, T: Send + 'static> Source<T> for Loader<I, T> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.close();
        self.settings.check(position)?;
        let Settings { ref batching, workers, prefetch, ref owes_warning, .. } = self.settings;
        if position.rank == 0 && owes_warning.swap(false, Ordering::Relaxed) {
            warning!(
                "the dataset of {} gives other items for the same index, as Burn's `SamplerDataset` \
                 does, so the run will not repeat or resume exactly, and ranks may get the same \
                 items; leave chance to the loader's `shuffle`, `weighted`, `balanced` or `augment`",
                self.settings.items()
            );
        }
        let plan = Arc::new(Plan::new(batching, *position)?);
        let (next, len) = (usize::try_from(position.offset).unwrap_or(usize::MAX), plan.len());
        ensure!(next <= len, "cannot seek to batch {next} in a pass of {len}");
        let prefetch = (workers > 0).then(|| {
            let (stages, plan) = (self.stages.clone(), plan.clone());
            Prefetch::start(next..len, workers, prefetch, move |batch| stages.load(&plan, batch))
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
            None => self.stages.load(&pass.plan, pass.next - 1).map(Some),
        }
    }

    fn len(&self, position: &Position) -> Option<u64> {
        let Settings { batching, refusal, .. } = &self.settings;
        // What is wrong is reported on opening.
        if refusal.is_some() || batching.batch_size == 0 {
            return None;
        }
        batching.len(position).ok().map(|len| len as u64)
    }

    fn batch_size(&self) -> Option<usize> {
        let pass = self.pass.as_ref()?;
        Some(pass.plan.samples(pass.next.checked_sub(1)?))
    }

    fn samples(&self) -> Option<Samples> {
        let pass = self.pass.as_ref()?;
        let picks = pass.plan.picks(pass.next.checked_sub(1)?).ok()?;
        let indices = Vec::from_iter(picks.iter().take(self.batch_size()?).map(|pick| pick.index));
        let mut samples = Samples::new(indices.len(), indices.iter().map(|&index| index as u64));
        if is_replay() {
            samples.places = indices.iter().map(|&i| self.stages.dataset.place(i)).collect();
        }
        Some(Samples { indices, ..samples })
    }

    fn identity(&self) -> String {
        let Settings { batching, refusal, .. } = &self.settings;
        match refusal {
            // A resume compares identities before it opens the data.
            Some(refusal) => format!("{}, which are refused: {refusal}", self.settings.items()),
            None => format!("{} {batching}", self.settings.items()),
        }
    }

    fn describe_items(&self) -> String {
        // Otherwise which items come depends on the batches and their order.
        let gives_each_once = self.settings.batching.gives_each_once();
        if gives_each_once { self.settings.items() } else { self.identity() }
    }

    fn deals_shares(&self) -> bool {
        true
    }

    fn close(&mut self) {
        self.pass = None;
    }
}

impl<I: 'static, T> Stages<I, T> {
    fn load(&self, plan: &Plan, batch: usize) -> Result<T> {
        let picks = plan.picks(batch)?;
        let indices = Vec::from_iter(picks.iter().map(|pick| pick.index));
        let mut items = dataset::load(&self.dataset, &indices)?;
        if !self.augments.is_empty() {
            let augmented = items.into_iter().zip(picks).map(|(item, pick)| {
                let mut stream = plan.stream(pick);
                let augment = |item, augment: &Augment<I>| augment(item, &mut stream);
                for_item(pick.index, || Ok(self.augments.iter().fold(item, augment)))
            });
            items = augmented.collect::<Result<_>>()?;
        }
        without_panic(|| (self.collate)(items))
            .context(|| format!("cannot batch the items {indices:?}"))
    }
}

impl<I, T> Clone for Stages<I, T> {
    fn clone(&self) -> Self {
        let Self { dataset, augments, collate } = self;
        Self { dataset: dataset.clone(), augments: augments.clone(), collate: collate.clone() }
    }
}

/// The clone is not opened.
impl<I, T> Clone for Loader<I, T> {
    fn clone(&self) -> Self {
        Self { stages: self.stages.clone(), settings: self.settings.clone(), pass: None }
    }
}

impl<I, T> fmt::Debug for Loader<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("settings", &self.settings).finish_non_exhaustive()
    }
}
