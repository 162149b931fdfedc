//! The `Source` at the end of a stream.
//!
//! With workers, one thread runs the stages ahead of the engine. Each batch comes with the progress
//! after it, which becomes the saved state only when the engine takes that batch. After an error the
//! stages are dropped, and the next call opens them again at that state.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use firebox_core::internal::probe::Samples;
use firebox_core::{BoxError, Context, Persist, Result, bail, ensure};
use firebox_engine::{Position, Source};

use super::StreamMonitor;
use super::cursor::{Counts, Cursor, Progress};
use super::run::Run;
use super::stage::{Open, Opening};
use super::stages::batch::{Batches, Slice};
use super::state::{SourceFiles, State};
use crate::dataset::without_panic;
use crate::digest::chain;
use crate::prefetch::Prefetch;
use crate::share::{check_batch_size, check_workers};

type Collate<I, T> = Arc<dyn Fn(Vec<I>) -> Result<T, BoxError> + Send + Sync>;
/// The next slice unless the stream has ended, and the progress with it.
type Step<T> = (Option<Slice<T>>, Progress);

/// Gives an engine batches `T` of the items `I` of a [`DataStream`](crate::DataStream).
///
/// The batches follow from the engine's seed and the records. With several ranks each reads the whole
/// stream, and keeps its slice of every batch. A checkpoint holds the position.
///
/// ```
/// use firebox_core::Host;
/// use firebox_data::{Corpus, Document};
/// use firebox_engine::{Engine, Limit};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("words.txt");
/// std::fs::write(&path, "one\ntwo\nthree\n")?;
/// let loader = Corpus::<Document>::open(&path)?.stream().repeat().batch(2).workers(2);
/// let mut engine = Engine::new(Host::new(), (), |_, _: &Vec<Document>| Ok(()));
/// engine.attach(loader.monitor())?;
/// engine.run(loader, Limit::iterations(6))?;
/// assert_eq!(engine.state().metrics().scalar("data/words/passes"), Some(4.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct StreamLoader<I, T> {
    stages: Open<I>,
    collate: Collate<I, T>,
    settings: Settings,
    state: State,
    /// Where it was opened, until it is closed.
    position: Option<Position>,
    /// None while it is closed, and after an error.
    running: Option<Running<T>>,
}

#[derive(Clone, Debug)]
struct Settings {
    description: String,
    batch_size: usize,
    workers: usize,
    prefetch: usize,
}

struct Running<T> {
    next: Box<dyn FnMut() -> Result<Step<T>> + Send>,
    /// Of the latest batch.
    samples: Option<Samples>,
    is_stopped: Arc<AtomicBool>,
}

/// Tells the stages to stop, so that dropping `next` does not wait for a whole batch.
impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

impl<I: Send + 'static> StreamLoader<I, Vec<I>> {
    pub(crate) fn new(
        sources: Vec<SourceFiles>,
        description: String,
        stages: Open<I>,
        batch_size: usize,
    ) -> Self {
        let settings = Settings { description, batch_size, workers: 0, prefetch: 4 };
        Self::closed(stages, Arc::new(Ok), settings, State::new(sources))
    }
}

impl<I, T> StreamLoader<I, T> {
    fn closed(stages: Open<I>, collate: Collate<I, T>, settings: Settings, state: State) -> Self {
        Self { stages, collate, settings, state, position: None, running: None }
    }
}

impl<I: Send + 'static, T: Send + 'static> StreamLoader<I, T> {
    /// Passes this rank's slice of each batch through `collate`. If there are workers, that is not on
    /// the training thread.
    #[must_use]
    pub fn collate<V>(
        self,
        collate: impl Fn(T) -> Result<V, BoxError> + Send + Sync + 'static,
    ) -> StreamLoader<I, V> {
        let Self { stages, collate: first, settings, state, .. } = self;
        StreamLoader::closed(stages, Arc::new(move |items| collate(first(items)?)), settings, state)
    }

    /// Reads shards and runs the stages' functions on `threads` threads, up to 256, while one more
    /// puts the batches together. The default, 0, does it all on the training thread.
    #[must_use]
    pub fn workers(mut self, threads: usize) -> Self {
        self.settings.workers = threads;
        self
    }

    /// With workers, keeps up to `batches` batches ready. The default is 4.
    #[must_use]
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = batches;
        self
    }

    /// Adds to the description by which a checkpoint tells this stream from another. A checkpoint
    /// cannot see what the functions of the stages do, so name their settings here.
    #[must_use]
    pub fn labelled(mut self, label: impl Into<String>) -> Self {
        self.settings.description += &format!(" ({})", label.into());
        self
    }

    /// An attachment that publishes how much this loader has given. A clone needs its own.
    pub fn monitor(&self) -> StreamMonitor {
        let names = self.state.sources.iter().map(|source| source.name.as_str());
        StreamMonitor::new(names, self.state.progress.clone())
    }

    /// The batches without an engine: those that a lone process with seed 0 gets first. They end
    /// after an error.
    ///
    /// # Errors
    ///
    /// If a setting of the loader or of a stage is out of range. Setting one never fails by itself.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<T>> + use<I, T>> {
        let mut loader = self.clone();
        loader.open(&Position::default())?;
        Ok(std::iter::from_fn(move || {
            loader.running.as_ref()?;
            loader.next().transpose()
        }))
    }

    /// Opens the stages where the latest batch has left them.
    fn start(&self, position: Position) -> Result<Running<T>> {
        let Settings { batch_size, workers, prefetch, .. } = self.settings;
        let is_stopped = Arc::new(AtomicBool::new(false));
        let run = Arc::new(Run::start(position.seed, position.pass, workers, is_stopped.clone())?);
        let progress = self.state.progress.lock().clone();
        let opening = Opening { run: &run, first_source: 0, repeats: false };
        let input = (self.stages)(&progress.cursor, opening)?;
        let batches = Some(Batches::new(input, batch_size, position, progress));
        let (batches, collate) = (Mutex::new(batches), self.collate.clone());
        let step =
            move || step(&mut batches.lock().unwrap_or_else(PoisonError::into_inner), &collate);
        let next: Box<dyn FnMut() -> _ + Send> = if workers == 0 {
            Box::new(step)
        } else {
            let mut ahead =
                Prefetch::start(0..usize::MAX, 1, prefetch.min(1 << 16), move |_| step())?;
            Box::new(move || ahead.next())
        };
        Ok(Running { next, samples: None, is_stopped })
    }
}

/// The stages are dropped at an error, since they must not be asked again.
fn step<I, T>(stages: &mut Option<Batches<I>>, collate: &Collate<I, T>) -> Result<Step<T>> {
    let Some(mut batches) = stages.take() else { bail!("the stream has failed") };
    let slice = batches.next()?.map(|Slice { batch, samples }| {
        let batch = without_panic(|| collate(batch));
        batch.map(|batch| Slice { batch, samples }).context(|| "cannot collate a batch")
    });
    Ok((slice.transpose()?, stages.insert(batches).progress()))
}

impl<I: Send + 'static, T: Send + 'static> Source<T> for StreamLoader<I, T> {
    fn open(&mut self, position: &Position) -> Result<()> {
        self.close();
        check_batch_size(self.settings.batch_size, position)?;
        check_workers(self.settings.workers, self.settings.prefetch)?;
        let resumes = std::mem::take(&mut self.state.is_loaded) && position.offset > 0;
        if !resumes {
            let mut progress = self.state.progress.lock();
            progress.cursor = Cursor::Start;
            if position.taken == 0 {
                progress.counts.fill(Counts::default());
            }
        }
        (self.running, self.position) = (Some(self.start(*position)?), Some(*position));
        // Without its state, a stream can only get to a position by reading up to it.
        for batch in 0..if resumes { 0 } else { position.offset } {
            let offset = position.offset;
            ensure!(self.next()?.is_some(), "cannot seek to batch {offset} in a pass of {batch}");
        }
        Ok(())
    }

    /// After an error it tries the same batch again.
    fn next(&mut self) -> Result<Option<T>> {
        let Some(position) = self.position else { bail!("the stream has not been opened") };
        let mut running = self.running.take().map_or_else(|| self.start(position), Ok)?;
        let (slice, progress) = (running.next)()?;
        *self.state.progress.lock() = progress;
        let (batch, samples) = slice.map(|slice| (slice.batch, slice.samples)).unzip();
        self.running.insert(running).samples = samples;
        Ok(batch)
    }

    fn batch_size(&self) -> Option<usize> {
        Some(self.running.as_ref()?.samples.as_ref()?.count)
    }

    fn samples(&self) -> Option<Samples> {
        self.running.as_ref()?.samples.clone()
    }

    fn identity(&self) -> String {
        format!("{}, in batches of {}", self.settings.description, self.settings.batch_size)
    }

    /// A checkpoint has no state of validation data, so a hash of the files goes into this text.
    fn describe_items(&self) -> String {
        let shards = self.state.sources.iter().flat_map(|source| source.shards.iter());
        let words = shards.flat_map(|shard| [shard.stamp.size, shard.stamp.sample.into()]);
        format!("{}, from the files {:016x}", self.settings.description, words.fold(0, chain))
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.state)
    }

    fn deals_shares(&self) -> bool {
        true
    }

    fn close(&mut self) {
        (self.running, self.position) = (None, None);
    }
}

/// The clone is not opened, and counts for itself.
impl<I, T> Clone for StreamLoader<I, T> {
    fn clone(&self) -> Self {
        let state = State::new(self.state.sources.clone());
        Self::closed(self.stages.clone(), self.collate.clone(), self.settings.clone(), state)
    }
}

impl<I, T> fmt::Debug for StreamLoader<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamLoader").field("settings", &self.settings).finish_non_exhaustive()
    }
}
