use std::any::type_name_of_val;
use std::error::Error;
use std::fmt;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset;
use burn::tensor::Device;
use firebox_core::BoxError;
use firebox_data::{Dataset, Loader};

/// A loader of a Burn dataset, whose batches `batcher` makes on `device`.
///
/// With worker threads, neither may draw from Burn's generator, which the
/// training step shares: use [`Loader::augment`].
pub fn loader<I: 'static, O: 'static, E: Error + Send + Sync + 'static>(
    dataset: impl dataset::Dataset<I, E> + 'static,
    batcher: impl Batcher<I, O> + 'static,
    batch_size: usize,
    device: &Device,
) -> Loader<I, O> {
    let device = device.clone();
    Loader::new(BurnDataset::new(dataset), batch_size)
        .collate(move |items| Ok(batcher.batch(items, &device)))
}

/// A Burn dataset as one of firebox's, for a loader that needs no `Batcher`.
pub struct BurnDataset<I, E> {
    dataset: Box<dyn dataset::Dataset<I, E>>,
    repeats: bool,
}

impl<I, E: Error + Send + Sync + 'static> BurnDataset<I, E> {
    /// Wraps `dataset`.
    pub fn new(dataset: impl dataset::Dataset<I, E> + 'static) -> Self {
        // Burn's `SamplerDataset` ignores its index, so it cannot repeat an item. It is detected by
        // its name, which also shows in the type of any dataset that wraps it.
        let repeats = !type_name_of_val(&dataset).contains("::sampler::SamplerDataset<");
        Self { dataset: Box::new(dataset), repeats }
    }
}

impl<I: 'static, E: Error + Send + Sync + 'static> Dataset for BurnDataset<I, E> {
    type Item = I;

    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> Result<I, BoxError> {
        Ok(self.dataset.get(index)?)
    }

    fn get_many(&self, indices: &[usize]) -> Result<Vec<I>, BoxError> {
        Ok(self.dataset.get_many(indices.to_vec())?)
    }

    fn repeats(&self) -> bool {
        self.repeats
    }
}

impl<I, E> fmt::Debug for BurnDataset<I, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BurnDataset").finish_non_exhaustive()
    }
}
