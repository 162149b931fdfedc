//! Recording: the profiler, and the run that a thread has open.

mod files;
mod layer;
mod marks;
mod options;
mod recorder;
mod shared;
mod steps;
mod store;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use firebox_core::{Backend, Result, bail};

pub use self::layer::SpanLayer;
pub(crate) use self::marks::log_as;
pub use self::marks::{Scope, log_tensor, scope};
pub use self::options::Options;
pub(crate) use self::recorder::Role;
use self::recorder::{Active, Recorder};
use self::shared::Shared;
use crate::etdump::{Dropped, EtDump, codec};

/// Records runs of scopes and tensors, and writes them as an ETDump.
///
/// A run covers the thread that began it. Clones share one profile, so several threads may each
/// record their own runs.
///
/// ```
/// use firebox_core::Host;
/// use firebox_profile::{Options, Profiler, scope};
///
/// let profiler = Profiler::new(&Host::new(), Options::new());
/// let sum = profiler.run("score", || {
///     let _scope = scope("add");
///     (1..=4).sum::<u32>()
/// })?;
/// assert_eq!(sum, 10);
/// assert!(profiler.etdump()?.summary().scope("add").is_some());
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Profiler(Option<Arc<Shared>>);

impl Profiler {
    /// A profiler of work on `backend`. Unless that is a CPU, both ends of each scope wait for it.
    pub fn new<B: Backend>(backend: &B, options: Options) -> Self {
        Self(options.is_enabled().then(|| Arc::new(Shared::new(backend, options))))
    }

    /// Whether anything is recorded.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.0.is_some()
    }

    /// Records `work` as one run, inside one scope, both called `name`.
    ///
    /// Fails if the device does, when the profiler waits for it or reads a tensor.
    #[inline]
    pub fn run<O>(&self, name: &str, work: impl FnOnce() -> O) -> Result<O> {
        if !self.is_enabled() {
            return Ok(work());
        }
        let recording = self.record(name);
        let whole = scope(name);
        let output = work();
        drop(whole);
        recording.finish().map(|()| output)
    }

    /// Begins a run, for work that no closure can enclose.
    ///
    /// While it lasts, a run that this thread had open before records nothing. End the later one
    /// first.
    pub fn record(&self, name: &str) -> Recording {
        Recording(self.0.as_ref().map(|shared| Recorder::start(shared.clone(), name)))
    }

    /// What there was no room for so far.
    pub fn dropped(&self) -> Dropped {
        self.0.as_ref().map(|shared| shared.store().dropped()).unwrap_or_default()
    }

    /// The runs that have finished. Fails if profiling is not enabled.
    pub fn etdump(&self) -> Result<EtDump> {
        let (root, buffer) = self.shared()?.store().snapshot();
        Ok(EtDump::new(root, buffer))
    }

    /// Writes the finished runs as an `.etdp` file, and their tensors as a debug buffer.
    ///
    /// Missing folders are made. Earlier files are replaced only once both new ones are complete.
    /// Fails if profiling is not enabled.
    pub fn write(&self, etdump: impl AsRef<Path>, debug_buffer: impl AsRef<Path>) -> Result<()> {
        let (root, buffer) = self.shared()?.store().snapshot();
        let events = codec::encode(&root);
        files::replace([(debug_buffer.as_ref(), buffer.bytes()), (etdump.as_ref(), &events)])
    }

    fn shared(&self) -> Result<&Shared> {
        let Some(shared) = &self.0 else {
            bail!("there is no profile, because the options have profiling turned off");
        };
        Ok(shared)
    }
}

/// An open run. Dropping it ends the run too, but loses any error.
#[must_use = "the run ends when this is dropped"]
pub struct Recording(Option<Active>);

impl Recording {
    /// Ends the run and any scope still open. Fails if the device did in the meantime.
    pub fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), Active::finish)
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").field("is_enabled", &self.is_enabled()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}
