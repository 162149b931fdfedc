use std::any::type_name_of_val;
use std::fmt;

use burn021::data::dataloader::batcher::Batcher;
use burn021::data::dataset;
use burn021::tensor::backend::Backend;
use firebox_core::BoxError;
use firebox_data::{Dataset, Loader};

/// A loader of a Burn dataset, whose batches `batcher` makes on `device`.
///
/// With worker threads, neither may draw from Burn's generator, which the training step shares:
/// use [`Loader::augment`].
pub fn loader<B: Backend, I: 'static, O: 'static>(
    dataset: impl dataset::Dataset<I> + 'static,
    batcher: impl Batcher<B, I, O> + 'static,
    batch_size: usize,
    device: &B::Device,
) -> Loader<I, O> {
    let device = device.clone();
    Loader::new(BurnDataset::new(dataset), batch_size)
        .collate(move |items| Ok(batcher.batch(items, &device)))
}

/// A Burn dataset as one of firebox's, for a loader that needs no `Batcher`.
pub struct BurnDataset<I> {
    dataset: Box<dyn dataset::Dataset<I>>,
    repeats: bool,
}

impl<I> BurnDataset<I> {
    /// Wraps `dataset`.
    pub fn new(dataset: impl dataset::Dataset<I> + 'static) -> Self {
        // Burn's `SamplerDataset` ignores its index, so it cannot repeat an item. It is detected by
        // its name, which also shows in the type of any dataset that wraps it.
        let repeats = !type_name_of_val(&dataset).contains("::sampler::SamplerDataset<");
        Self { dataset: Box::new(dataset), repeats }
    }
}

impl<I: 'static> Dataset for BurnDataset<I> {
    type Item = I;

    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> Result<I, BoxError> {
        Ok(self.dataset.get(index).ok_or("the dataset gave nothing for it")?)
    }

    fn repeats(&self) -> bool {
        self.repeats
    }
}

impl<I> fmt::Debug for BurnDataset<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BurnDataset").field("len", &self.dataset.len()).finish()
    }
}
