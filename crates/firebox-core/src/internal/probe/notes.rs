//! What a journal keeps of an iteration, before any of it has been read from a GPU.

use std::any::Any;
use std::fmt::Debug;

use crate::internal::digest::{Digest, mix};
use crate::{Backend, Result, Tensor};

/// This rank's part of a batch.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub count: usize,
    /// A sum, so that the hashes of the ranks add up to that of the whole batch.
    pub hash: u64,
    /// Empty unless the data has indices.
    pub indices: Vec<usize>,
    /// In a replay: where people find each sample.
    pub places: Vec<String>,
}

impl Samples {
    /// `ids` tell items apart, or for packed sequences, their documents.
    pub fn new(count: usize, ids: impl IntoIterator<Item = u64>) -> Self {
        let hash = ids.into_iter().map(|id| mix(mix(0, id), 0)).fold(0, u64::wrapping_add);
        Self { count, hash, ..Self::default() }
    }
}

/// What the learners and the kernels report in one iteration. Each list of figures has one from
/// each learner that got that far.
#[derive(Debug, Default)]
pub struct Notes {
    /// Whether no batch has been trained on yet. The learners then fill `initial_weights`.
    pub is_first_iteration: bool,
    /// Whether the kernels should fill `data`. That is so during a step on a CPU, where reading a
    /// tensor needs no wait.
    pub takes_data: bool,
    /// Whether the step's first layer has run.
    pub has_seen_a_layer: bool,

    pub initial_weights: Vec<Figure>,
    /// The input of the step's first layer, and the targets of its losses.
    pub data: Vec<Digest>,
    pub losses: Vec<Figure>,
    /// How much the batch counts.
    pub weight: f64,
    /// The gradients of this batch on this rank, before accumulation.
    pub gradients: Vec<Figure>,
    /// The parameters that an update has changed.
    pub weights: Vec<Figure>,
    /// Whether gradients that are not finite are skipped, and so are no fault.
    pub may_skip: bool,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.losses.is_empty() && self.weights.is_empty()
    }

    pub fn figures(&mut self) -> impl Iterator<Item = &mut Figure> {
        [&mut self.initial_weights, &mut self.losses, &mut self.gradients, &mut self.weights]
            .into_iter()
            .flatten()
    }
}

/// A loss or a digest. On a GPU it stays there until [`read_figures`].
#[derive(Debug, Default)]
pub struct Figure {
    /// The loss, or the sum of the squares.
    pub number: f64,
    hash: Option<u64>,
    unread: Option<Box<dyn Unread>>,
}

impl Figure {
    pub fn of_scalar<B: Backend>(backend: &B, scalar: B::Tensor) -> Result<Self> {
        Ok(match backend.is_cpu() {
            true => Self { number: backend.read(&scalar)?.to_scalar()?, ..Self::default() },
            false => Self { unread: Some(Box::new((backend.clone(), scalar))), ..Self::default() },
        })
    }

    /// The digest of those of `tensors` that are floats.
    pub fn of_tensors<'a, B: Backend>(
        backend: &B,
        tensors: impl Iterator<Item = &'a B::Tensor>,
    ) -> Result<Self> {
        let floats = Vec::from_iter(tensors.filter(|tensor| tensor.dtype().is_float()).cloned());
        if !backend.is_cpu() {
            return Self::of_scalar(backend, backend.sum_squares(&floats)?);
        }
        let Digest { hash, squares } = backend.digest(&floats)?;
        Ok(Self { number: squares, hash, unread: None })
    }

    pub fn is_read(&self) -> bool {
        self.unread.is_none()
    }

    pub fn digest(&self) -> Digest {
        Digest { hash: self.hash, squares: self.number }
    }
}

/// Reads the figures that are still on a device, in one round trip for each type of backend.
pub fn read_figures<'a>(figures: impl Iterator<Item = &'a mut Figure>) -> Result<()> {
    let mut figures = Vec::from_iter(figures.filter(|figure| !figure.is_read()));
    while let Some(reader) = figures.first().and_then(|first| first.unread.as_deref()) {
        let all = Vec::from_iter(figures.iter().filter_map(|figure| figure.unread.as_deref()));
        let numbers = reader.read_alike(&all)?;
        for (figure, number) in figures.iter_mut().zip(numbers) {
            if let Some(number) = number {
                (figure.number, figure.unread) = (number, None);
            }
        }
        figures.retain(|figure| !figure.is_read());
    }
    Ok(())
}

/// A scalar on a device, whatever its backend.
trait Unread: Any + Debug {
    /// One entry for each of `all`: its value if it has this scalar's backend, and else `None`.
    fn read_alike(&self, all: &[&dyn Unread]) -> Result<Vec<Option<f64>>>;
}

impl<B: Backend> Unread for (B, B::Tensor) {
    fn read_alike(&self, all: &[&dyn Unread]) -> Result<Vec<Option<f64>>> {
        let alike = all.iter().map(|&one| (one as &dyn Any).downcast_ref::<Self>());
        let tensors = Vec::from_iter(alike.clone().flatten().map(|(_, tensor)| tensor.clone()));
        let mut read = self.0.read_many(&tensors)?.into_iter();
        let mut next = || read.next().map_or(Ok(f64::NAN), |scalar| scalar.to_scalar());
        alike.map(|one| one.map(|_| next()).transpose()).collect()
    }
}
