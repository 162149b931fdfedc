//! A module with its weights, whose methods are profiled.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use firebox_core::internal::late::fetch_all;
use firebox_core::internal::safetensors::TensorFile;
use firebox_core::{Context, Result, Tensor, TensorOf, Weights, ensure};

use crate::record::{Options, Profiler, Role, log_as};

/// The length of a safetensors header, and the longest header that the format allows.
const MOST_HEADER_BYTES: u64 = 8 + 100_000_000;

/// A module with its weights. Each call of a method is one run of its [`Profiler`].
///
/// ```
/// use firebox_core::Host;
/// use firebox_core::testing::LineModel;
/// use firebox_profile::{Options, Program};
///
/// let program = Program::new(LineModel::new(Host::new(), 2.0, 1.0), Options::new());
/// let y = program.run_and_log("forward", |line| line.forward(3.0))?;
/// assert_eq!(y, 7.0);
/// assert_eq!(program.profiler().etdump()?.tensors()?[0].tensor.to_scalar()?, 7.0);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Program<W> {
    model: W,
    profiler: Profiler,
}

impl<W: Weights> Program<W> {
    /// A program of `model` with the weights that it has.
    pub fn new(model: W, options: Options) -> Self {
        Self { profiler: Profiler::new(model.backend(), options), model }
    }

    /// A program of `model` with the weights in the contents of a safetensors file.
    ///
    /// Fails, naming the tensor, unless paths, shapes and types are exactly those of the model.
    pub fn from_bytes(model: W, weights: impl AsRef<[u8]>, options: Options) -> Result<Self> {
        Self::load(model, weights.as_ref().to_vec(), options)
    }

    fn load(mut model: W, file: Vec<u8>, options: Options) -> Result<Self> {
        let file = TensorFile::open(std::io::Cursor::new(file));
        let weights = fetch_all(file.context(|| "the weights are no safetensors file")?.tensors)?;
        model.load_weights(&weights)?;
        Ok(Self::new(model, options))
    }

    /// Like [`from_bytes`](Self::from_bytes). Reads no more than the model's weights could take.
    pub fn from_reader(model: W, weights: impl Read, options: Options) -> Result<Self> {
        let size =
            |tensor: &TensorOf<W>| tensor.shape().iter().product::<usize>() * tensor.dtype().size();
        let needed: usize = model.weights()?.values().map(size).sum();
        let limit = MOST_HEADER_BYTES + needed as u64;
        let mut bytes = Vec::new();
        weights.take(limit + 1).read_to_end(&mut bytes).context(|| "cannot read the weights")?;
        ensure!(
            bytes.len() as u64 <= limit,
            "the weights are far larger than the model's {needed} bytes"
        );
        Self::load(model, bytes, options)
    }

    /// Like [`from_bytes`](Self::from_bytes), for the path of the file.
    pub fn from_path(model: W, weights: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = weights.as_ref();
        let load = || Self::from_reader(model, File::open(path)?, options);
        load().context(|| format!("cannot load {}", path.display()))
    }

    /// Calls the module, records the call as a run named `method`, and returns what it returned.
    pub fn run<O>(&self, method: &str, call: impl FnOnce(&W::Module) -> O) -> Result<O> {
        self.profiler.run(method, || call(self.model.module()))
    }

    /// Like [`run`](Self::run), and logs the tensor that it returns as the run's `output`.
    pub fn run_and_log<O>(&self, method: &str, call: impl FnOnce(&W::Module) -> O) -> Result<O>
    where
        O: Clone + Into<TensorOf<W>>,
    {
        self.run(method, |module| {
            let output = call(module);
            if self.profiler.is_enabled() {
                log_as(Role::Output, self.model.backend(), "output", output.clone());
            }
            output
        })
    }

    /// The profiler, which writes the files.
    pub fn profiler(&self) -> &Profiler {
        &self.profiler
    }

    /// The model.
    pub fn model(&self) -> &W {
        &self.model
    }
}
