//! What the measured models have in common.

use std::fmt::Debug;
use std::marker::PhantomData;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use firebox::Result;
use firebox::burn::{Burn, BurnModel, BurnTensor, loader};
use firebox::kernels::FastLoss;
use firebox::metrics::{Accuracy, Mean};
use firebox::prelude::*;

use crate::turns;

pub(crate) const RATE: f64 = 1e-3;

/// Whose code a model runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Style {
    /// Burn's layers and optimizer.
    #[default]
    Stock,
    /// Burn's layers, and the fused optimizer.
    Fused,
    /// The kernels, the fused optimizer and the allocator's setting.
    Fast,
    /// The same, with each layer of a transformer under `recompute`.
    Recomputed,
}

impl Style {
    pub(crate) fn has_kernels(self) -> bool {
        matches!(self, Self::Fast | Self::Recomputed)
    }
}

/// A layer's `fast` or its `forward`.
macro_rules! run {
    ($style:expr, $layer:expr, $($input:expr),+) => {
        if $style.has_kernels() { $layer.fast($($input),+) } else { $layer.forward($($input),+) }
    };
}

pub(crate) use run;

pub(crate) trait Workload: Module + 'static {
    type Item: Clone + Debug + Send + Sync;
    type Input: Clone + Debug + Into<BurnTensor> + Send + Sync;

    fn style(&self) -> Style;
    fn batch_size(&self) -> usize;
    fn items(&self, count: usize) -> Result<Vec<Self::Item>>;
    fn stack(items: Vec<Self::Item>, device: &Device) -> Batch<Self::Input>;
    fn logits(&self, input: Self::Input) -> Tensor<2>;
    fn learner(self) -> Result<Learner<BurnModel<Self>>>;

    /// The loss, the logits and the labels.
    fn predict(&self, batch: &Batch<Self::Input>) -> (Tensor<1>, Tensor<2>, Tensor<1, Int>) {
        turns::begin_step();
        let logits = self.logits(batch.input.clone());
        let cross_entropy = CrossEntropyLossConfig::new().init(&logits.device());
        let loss = run!(self.style(), cross_entropy, logits.clone(), batch.labels.clone());
        (loss, logits, batch.labels.clone())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Batch<Input> {
    pub(crate) input: Input,
    pub(crate) labels: Tensor<1, Int>,
}

pub(crate) type Trainer<W> = Engine<
    'static,
    Burn,
    Learner<BurnModel<W>>,
    Batch<<W as Workload>::Input>,
    Supervised<BurnTensor>,
>;

/// A trainer with the loss and the accuracy.
pub(crate) fn measured<W: Workload>(model: W) -> Result<Trainer<W>> {
    supervised_trainer(model.learner()?, W::predict)?
        .with(Measure::running("loss", Mean::new(), Supervised::weighted_loss))?
        .with(Measure::per_epoch("accuracy", Accuracy::new(), Supervised::pair))
}

pub(crate) fn batches<W: Workload>(
    model: &W,
    items: Vec<W::Item>,
    device: &Device,
) -> Loader<W::Item, Batch<W::Input>> {
    loader(InMemDataset::new(items), Stack::<W>(PhantomData), model.batch_size(), device).shuffle()
}

pub(crate) struct Stack<W>(pub(crate) PhantomData<fn(W)>);

impl<W: Workload> Batcher<W::Item, Batch<W::Input>> for Stack<W> {
    fn batch(&self, items: Vec<W::Item>, device: &Device) -> Batch<W::Input> {
        W::stack(items, device)
    }
}
