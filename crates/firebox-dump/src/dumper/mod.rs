mod config;
mod folder;
mod mark;
mod resume;

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use firebox_core::{Backend, Context, Result, Tensors, Weights, ensure};
use firebox_dist::World;
use regex::Regex;

pub use self::config::DumpConfig;
use self::folder::Earlier;
use self::mark::Mark;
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
    rank: u64,
    ranks: u64,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    step: u64,
    context: Tags,
    last_index: u64,
    has_claimed: bool,
    /// Set if the dumps in the folder are this run's own, from before a resume.
    resumed: Option<Earlier>,
    /// `None` until it has been loaded, or made for the claim.
    mark: Option<Mark>,
}

impl<B: Backend> Dumper<B> {
    /// A dumper for the current rank. Fails if the filter or the range of steps is malformed.
    pub fn new(backend: B, config: DumpConfig) -> Result<Self> {
        ensure!(!config.steps.is_empty(), "the range of steps to dump is empty");
        let filter = config.filter.as_deref().map(Regex::new).transpose();
        let filter = filter.context(|| "the dump filter is not a regular expression")?;
        let world = World::current()?;
        let (rank, ranks) = (world.rank() as u64, world.size() as u64);
        let state = Mutex::default();
        Ok(Self(Some(Arc::new(Active { backend, config, filter, rank, ranks, state }))))
    }

    /// The dumper of [`DumpConfig::from_env`]: a disabled one unless `FIREBOX_DUMP_DIR` is set.
    pub fn from_env(backend: B) -> Result<Self> {
        DumpConfig::from_env()?.map_or(Ok(Self::disabled()), |config| Self::new(backend, config))
    }

    /// A dumper that does nothing.
    pub const fn disabled() -> Self {
        Self(None)
    }

    /// The folder, unless the dumper is disabled.
    pub fn dir(&self) -> Option<&Path> {
        self.0.as_ref().map(|active| &*active.config.dir)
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
    /// Fails if the tensor cannot be read or written, or the folder holds an earlier run's dumps.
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
        self.0.as_ref().map_or(Ok(()), |active| active.claim(&mut active.state()))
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
        self.config.steps.contains(self.state().step)
    }

    fn passes_filter(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.is_match(name))
    }

    /// Takes the folder over, unless that has been done.
    fn claim(&self, state: &mut State) -> Result<()> {
        if state.has_claimed {
            return Ok(());
        }
        let dir = &self.config.dir;
        let unasked = if self.config.overwrite { Earlier::Delete } else { Earlier::Refuse };
        let earlier = state.resumed.unwrap_or(unasked);
        let mark = *state.mark.get_or_insert_with(|| Mark::new(self.rank));
        folder::claim(dir, self.rank, self.ranks, earlier, mark)
            .context(|| format!("cannot use the folder {}", dir.display()))?;
        state.has_claimed = true;
        Ok(())
    }

    #[cold]
    fn write(&self, name: &str, tensor: &B::Tensor, tags: &[(&str, &dyn Display)]) -> Result<()> {
        let write = || {
            let label = self.next_label(name, tags)?;
            folder::write(&self.config.dir, &label, &self.backend.read(tensor)?)
        };
        write().context(|| format!("cannot dump `{}`", crate::limits::excerpt(name)))
    }

    fn next_label(&self, name: &str, extra: &[(&str, &dyn Display)]) -> Result<Label> {
        let mut state = self.state();
        let mut tags = state.context.clone();
        tags.extend(extra.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        for key in tags.keys() {
            ensure!(
                !key.starts_with(RESERVED),
                "the tag `{key}` has the reserved prefix `{RESERVED}`"
            );
        }
        self.claim(&mut state)?;
        state.last_index = state.last_index.saturating_add(1);
        let (step, rank) = (Some(state.step), Some(self.rank));
        Ok(Label { name: name.into(), step, rank, dump_index: Some(state.last_index), tags })
    }
}
