//! ExecuTorch's ETDump: a FlatBuffer of events, and a debug buffer with the bytes of tensors.

pub(crate) mod buffer;
pub(crate) mod codec;
mod dropped;
mod flat;
mod json;
pub(crate) mod schema;
mod tensors;

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firebox_core::{Context, Result, ensure};

use self::buffer::DebugBuffer;
pub use self::dropped::Dropped;
use self::schema::{ProfileEvent, Root, RunData, UNSET};
pub use self::tensors::LoggedTensor;

/// A profile that firebox or ExecuTorch recorded: runs of events, and logged tensors.
///
/// ```
/// use firebox_core::Host;
/// use firebox_profile::{EtDump, Options, Profiler, log_tensor};
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("run.etdp");
/// let host = Host::new();
/// let profiler = Profiler::new(&host, Options::new());
/// profiler.run("forward", || log_tensor(&host, "logits", vec![0.5f32, 2.0]))?;
/// profiler.write(&path, path.with_extension("bin"))?;
///
/// let dump = EtDump::open(&path, None)?;
/// assert_eq!(dump.summary().scope("forward").map(|scope| scope.count), Some(1));
/// assert_eq!(dump.tensors()?[0].tensor.to_f64s(), [0.5, 2.0]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct EtDump {
    root: Root,
    buffer: Option<DebugBuffer>,
    /// A buffer that was found and not named is read only when values are asked for.
    buffer_path: Option<PathBuf>,
}

impl EtDump {
    /// Opens an `.etdp` file with its debug buffer.
    ///
    /// If no buffer is named, that of `run.etdp` is the first to exist of `run.bin`, `debug.bin`
    /// and `debug_output.bin` in the same folder. Without any, the events can still be read.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, is damaged or is of a newer version, or if the named buffer is too
    /// short.
    pub fn open(path: impl AsRef<Path>, debug_buffer: Option<&Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || codec::decode(File::open(path)?);
        let root = read().context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            debug_buffer != Some(path),
            "{} cannot hold both the events and their debug buffer",
            path.display()
        );
        let buffer = debug_buffer.map(|named| DebugBuffer::open(named, &root)).transpose()?;
        let buffer_path = debug_buffer.map(Path::to_owned).or_else(|| DebugBuffer::beside(path));
        Ok(Self { root, buffer, buffer_path })
    }

    /// Whether `path` is a regular file that begins like a profile, whatever it is called.
    pub fn recognizes(path: impl AsRef<Path>) -> bool {
        path.as_ref().is_file() && File::open(path).is_ok_and(codec::has_identifier)
    }

    /// Like [`open`](Self::open), for the contents of the files.
    pub fn from_bytes(etdump: &[u8], debug_buffer: Option<&[u8]>) -> Result<Self> {
        let root = codec::decode(etdump)?;
        let buffer = debug_buffer.map(|bytes| DebugBuffer::read(bytes, &root)).transpose();
        let buffer = buffer.context(|| "cannot read the debug buffer")?;
        Ok(Self { root, buffer, buffer_path: None })
    }

    pub(crate) fn new(root: Root, buffer: DebugBuffer) -> Self {
        Self { root, buffer: Some(buffer), buffer_path: None }
    }

    /// The version of the format. So far there is only 0.
    pub fn version(&self) -> u32 {
        self.root.version
    }

    /// The runs, such as calls of a method or training steps, in order.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = Run<'_>> {
        self.root.run_data.iter().map(Run)
    }

    /// The file of the debug buffer, if one was named or found.
    pub fn debug_buffer_path(&self) -> Option<&Path> {
        self.buffer_path.as_deref()
    }

    /// The logged tensors, in order. Fails if there are some and their debug buffer is missing.
    pub fn tensors(&self) -> Result<Vec<LoggedTensor>> {
        tensors::collect(&self.root, self.debug_buffer()?.as_ref())
    }

    /// What the profiler that made this had no room for.
    pub fn dropped(&self) -> Dropped {
        Dropped::noted_in(&self.root)
    }

    /// Writes `{"version": 1, "etdump": ..., "debug_values": ...}`: the tables as ExecuTorch's
    /// deserializer gives them, and each debug event's value. Without a debug buffer there are no
    /// values.
    ///
    /// JSON has no numbers that are not finite, so those are `"NaN"`, `"Infinity"` and
    /// `"-Infinity"` among the values.
    pub fn write_json(&self, out: impl Write) -> Result<()> {
        json::write(&self.root, self.debug_buffer()?.as_ref(), out)
    }

    fn debug_buffer(&self) -> Result<Option<DebugBuffer>> {
        match (&self.buffer, &self.buffer_path) {
            (None, Some(path)) => DebugBuffer::open(path, &self.root).map(Some),
            (buffer, _) => Ok(buffer.clone()),
        }
    }
}

impl fmt::Debug for EtDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtDump").field("runs", &self.runs().len()).finish_non_exhaustive()
    }
}

/// The events of one call of a method, or of one training step.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a>(&'a RunData);

impl<'a> Run<'a> {
    /// Its name, which other runs may share.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// How many events it has: scopes, logged values and allocations.
    pub fn event_count(self) -> usize {
        self.0.events().len()
    }

    /// Its scopes in the order of their starts, each before those that it encloses.
    pub fn scopes(self) -> Vec<TimedScope<'a>> {
        // Events are stored as they end, so of two with the same times the later is the outer one.
        let mut scopes: Vec<_> = self.0.profile_events().map(TimedScope::of).collect();
        scopes.sort_by(|a, b| b.start.cmp(&a.start).then(a.duration.cmp(&b.duration)));
        scopes.reverse();

        let mut enclosing_ends = Vec::new();
        for scope in &mut scopes {
            while enclosing_ends.pop_if(|end| *end < scope.end()).is_some() {}
            scope.depth = enclosing_ends.len();
            enclosing_ends.push(scope.end());
        }
        scopes
    }
}

/// One stretch of work in a [`Run`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedScope<'a> {
    /// Its name. An event of an ExecuTorch delegate goes by the delegate's identifier for it.
    pub name: Cow<'a, str>,
    /// When it began, on the clock of the whole profile.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// How many scopes enclose it.
    pub depth: usize,
}

impl<'a> TimedScope<'a> {
    /// When it ended.
    pub fn end(&self) -> Duration {
        self.start + self.duration
    }

    fn of(event: &'a ProfileEvent) -> Self {
        let mut names = [&event.delegate_debug_id_str, &event.name].into_iter().flatten();
        let name = match (names.find(|name| !name.is_empty()), event.delegate_debug_id_int) {
            (Some(name), _) => name.into(),
            (None, UNSET) => "unnamed".into(),
            (None, id) => format!("delegate event {id}").into(),
        };
        let duration = Duration::from_nanos(event.nanos().unwrap_or_default());
        Self { name, start: Duration::from_nanos(event.start_time), duration, depth: 0 }
    }
}
