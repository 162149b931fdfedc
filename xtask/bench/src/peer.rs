//! The same job under burn-train.

use std::marker::PhantomData;

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataset::InMemDataset;
use burn::prelude::*;
use burn_train::metric::{AccuracyMetric, LossMetric};
use burn_train::{
    ClassificationOutput, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};
use firebox::Result;

use crate::images::Classifier;
use crate::job::Image;
use crate::workload::{RATE, Stack, Workload};

type Batch = crate::workload::Batch<Tensor<4>>;

pub(crate) fn burn_train(net: Classifier, images: Vec<Image>, device: &Device) -> Result<()> {
    let (logs, size, adam) = (tempfile::tempdir()?, net.batch_size(), net.adam());
    let batches = |images, device| {
        let builder =
            DataLoaderBuilder::new(Stack::<Classifier>(PhantomData)).batch_size(size).shuffle(0);
        builder.set_device(device).build(InMemDataset::new(images))
    };
    // It cannot do without a validation, so it gets one image.
    let test = batches(images[..1].to_vec(), Device::flex());
    SupervisedTraining::new(logs.path(), batches(images, device.clone()), test)
        .metric_train_numeric(LossMetric::new())
        .metric_train_numeric(AccuracyMetric::new())
        .with_application_logger(None)
        .num_epochs(1)
        .launch(Learner::new(net, adam, RATE));
    Ok(())
}

impl InferenceStep for Classifier {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> ClassificationOutput {
        let (loss, output, targets) = self.predict(&batch);
        ClassificationOutput { loss, output, targets }
    }
}

impl TrainStep for Classifier {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = InferenceStep::step(self, batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}
