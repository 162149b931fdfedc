//! Writing a run's tensors to a folder.
//!
//! Clones of a dumper share one `State` behind a lock, which is not held while a tensor is read or
//! written. `claim` decides what becomes of the dumps that are already in the folder, `folder` does
//! the writing, and `resume` saves the position in a checkpoint.

mod claim;
mod config;
mod folder;
pub(crate) mod internal;
mod mark;
mod resume;

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use firebox_core::internal::probe::{self, Kind, Sight, is_replay};
use firebox_core::{Backend, Context, Result, Tensors, Weights, ensure};
use firebox_dist::World;
use regex::Regex;

use self::claim::Claim;
pub use self::config::DumpConfig;
use self::folder::{Folder, Share, Unsynced};
use crate::label::{Label, RESERVED, Tags};

/// Writes named tensors to a folder, step by step, for a [`Comparator`](crate::Comparator).
///
/// Clones share the step and the context, so each part of a model can hold one. A disabled dumper
/// costs a branch, and a tensor that is not wanted is never read from its device.
///
/// ```
/// use firebox_core::Host;
/// use firebox_dump::{DumpConfig, Dumper, Side};
///
/// # let dir = tempfile::tempdir()?;
/// let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.path()))?;
/// for layer in 0..2 {
///     dumper.set_context("layer", layer);
///     dumper.dump("hidden", vec![0.5f32, 1.5])?;
/// }
/// dumper.step();
/// assert_eq!(Side::open(&dir)?.names().len(), 2);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dumper<B>(Option<Arc<Active<B>>>);

#[derive(Debug)]
struct Active<B> {
    backend: B,
    config: DumpConfig,
    filter: Option<Regex>,
    /// In a replay, what is dumped goes to the trace of the replayed iteration, and nowhere else.
    is_diverted: bool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    step: u64,
    context: Tags,
    last_index: u64,
    claim: Claim,
    unsynced: Unsynced,
}

impl<B: Backend> Dumper<B> {
    /// A dumper for the environment's rank, or once it is attached, for its engine's. Fails if the
    /// filter or the range of steps is malformed.
    pub fn new(backend: B, config: DumpConfig) -> Result<Self> {
        Self::open(backend, config, is_replay())
    }

    fn open(backend: B, config: DumpConfig, is_diverted: bool) -> Result<Self> {
        ensure!(!config.steps.is_empty(), "the range of steps to dump is empty");
        let filter = config.filter.as_deref().map(Regex::new).transpose();
        let filter = filter.context(|| "the dump filter is not a regular expression")?;
        let world = World::current()?;
        let claim = Claim::new(Share { rank: world.rank() as u64, ranks: world.size() as u64 });
        let (context, unsynced) = Default::default();
        let state = Mutex::new(State { step: 0, context, last_index: 0, claim, unsynced });
        Ok(Self(Some(Arc::new(Active { backend, config, filter, is_diverted, state }))))
    }

    /// The dumper of [`DumpConfig::from_env`]: a disabled one unless `FIREBOX_DUMP_DIR` is set, or
    /// `firebox replay` has started the program.
    pub fn from_env(backend: B) -> Result<Self> {
        let config =
            DumpConfig::from_env()?.or_else(|| is_replay().then(|| DumpConfig::in_dir("")));
        config.map_or(Ok(Self::disabled()), |config| Self::new(backend, config))
    }

    /// A dumper that does nothing.
    pub const fn disabled() -> Self {
        Self(None)
    }

    /// The folder, unless the dumper is disabled or the run is a replay.
    pub fn dir(&self) -> Option<&Path> {
        self.writing().map(|active| &*active.config.dir)
    }

    /// Whether a tensor called `name` would be written now. Ask before computing one only to dump it.
    #[inline]
    pub fn wants(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|active| active.in_range() && active.passes_filter(name))
    }

    /// Writes a tensor under any name, with the tags of the context.
    ///
    /// # Errors
    ///
    /// Fails if the tensor cannot be read or written, or the folder holds an earlier run's dumps or
    /// has been taken over by a later one.
    #[inline]
    pub fn dump(&self, name: &str, tensor: impl Into<B::Tensor>) -> Result<()> {
        self.dump_tagged(name, tensor, &[])
    }

    /// Like [`dump`](Self::dump) with more tags, such as `&[("head", &3)]`, which win over those of
    /// the context. Keys that begin with `firebox.` are reserved.
    #[inline]
    pub fn dump_tagged(
        &self,
        name: &str,
        tensor: impl Into<B::Tensor>,
        tags: &[(&str, &dyn Display)],
    ) -> Result<()> {
        match &self.0 {
            Some(active) if self.wants(name) => active.write(name, &tensor.into(), tags),
            _ => Ok(()),
        }
    }

    /// Writes a model's parameters and buffers as `param__<prefix><path>`, as SGLang names them.
    /// The prefix tells several models apart, and is usually empty.
    pub fn dump_weights(&self, prefix: &str, model: &impl Weights<Backend = B>) -> Result<()> {
        if self.is_dumping() { self.dump_all("param__", prefix, &model.weights()?) } else { Ok(()) }
    }

    /// Writes gradients as `grad__param__<prefix><path>`, as SGLang names them.
    pub fn dump_gradients(&self, prefix: &str, gradients: &Tensors<B::Tensor>) -> Result<()> {
        if self.is_dumping() { self.dump_all("grad__param__", prefix, gradients) } else { Ok(()) }
    }

    /// Tags every later dump, until the key is set again or removed.
    #[inline]
    pub fn set_context(&self, key: &str, value: impl Display) {
        self.update(|state| drop(state.context.insert(key.into(), value.to_string())));
    }

    /// Ends a tag of the context.
    #[inline]
    pub fn remove_context(&self, key: &str) {
        self.update(|state| drop(state.context.remove(key)));
    }

    /// Goes on to the next step. The first is 0.
    #[inline]
    pub fn step(&self) {
        self.update(|state| state.step = state.step.saturating_add(1));
    }

    /// Goes to the given step.
    #[inline]
    pub fn set_step(&self, step: u64) {
        self.update(|state| state.step = step);
    }

    /// Makes the folder ready now, so that a fault shows before the first step that is dumped.
    ///
    /// # Errors
    ///
    /// Fails if the folder cannot be made, or holds an earlier run's dumps.
    pub fn prepare(&self) -> Result<()> {
        self.writing()
            .map_or(Ok(()), |active| active.state().claim.prepare(&active.config).map(drop))
    }

    fn writing(&self) -> Option<&Active<B>> {
        self.0.as_deref().filter(|active| !active.is_diverted)
    }

    /// One at a time, so that the host never holds a whole model.
    fn dump_all(&self, kind: &str, prefix: &str, tensors: &Tensors<B::Tensor>) -> Result<()> {
        tensors.iter().try_for_each(|(path, tensor)| {
            self.dump(&format!("{kind}{prefix}{path}"), tensor.clone())
        })
    }

    #[inline]
    fn is_dumping(&self) -> bool {
        self.0.as_ref().is_some_and(|active| active.in_range())
    }

    #[inline]
    fn update(&self, change: impl FnOnce(&mut State)) {
        if let Some(active) = &self.0 {
            change(&mut active.state());
        }
    }
}

impl<B: Backend> Default for Dumper<B> {
    fn default() -> Self {
        Self::disabled()
    }
}

impl<B: Backend> Active<B> {
    fn state(&self) -> MutexGuard<'_, State> {
        // Every change leaves the state whole, so a panic elsewhere does not spoil it.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn in_range(&self) -> bool {
        match self.is_diverted {
            true => probe::with_trace(|_| ()).is_some(),
            false => self.config.steps.contains(self.state().step),
        }
    }

    fn passes_filter(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.is_match(name))
    }

    #[cold]
    fn write(&self, name: &str, tensor: &B::Tensor, tags: &[(&str, &dyn Display)]) -> Result<()> {
        let write = || {
            let tags = self.all_tags(tags)?;
            if self.is_diverted {
                let (tags, tensor) = (&Vec::from_iter(tags), self.backend.read(tensor));
                probe::with_trace(|trace| {
                    trace.show(Sight { kind: Kind::Own, name, tags, tensor })
                });
                return Ok(());
            }
            let (folder, label) = self.next_place(name, tags)?;
            let dump = folder.write(&label, &self.backend.read(tensor)?)?;
            self.state().unsynced.add(dump)
        };
        write().context(|| format!("cannot dump `{}`", crate::limits::excerpt(name)))
    }

    fn all_tags(&self, extra: &[(&str, &dyn Display)]) -> Result<Tags> {
        let mut tags = self.state().context.clone();
        tags.extend(extra.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        for key in tags.keys() {
            ensure!(
                !key.starts_with(RESERVED),
                "the tag `{key}` has the reserved prefix `{RESERVED}`"
            );
        }
        Ok(tags)
    }

    fn next_place(&self, name: &str, tags: Tags) -> Result<(Folder, Label)> {
        let mut state = self.state();
        let folder = state.claim.folder(&self.config)?;
        state.last_index = state.last_index.saturating_add(1);
        let (step, rank) = (Some(state.step), Some(state.claim.share.rank));
        let dump_index = Some(state.last_index);
        Ok((folder, Label { name: name.into(), step, rank, dump_index, tags }))
    }
}
