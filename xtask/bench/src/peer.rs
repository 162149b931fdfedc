//! The same job under burn-train.

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataset::InMemDataset;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn_train::metric::{AccuracyMetric, LossMetric};
use burn_train::{
    ClassificationOutput, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};
use firebox::Result;

use crate::job::Image;
use crate::network::{BATCH, Batch, Net, RATE, Stack};

pub(crate) fn burn_train(net: Net, images: Vec<Image>, device: &Device) -> Result<()> {
    let logs = tempfile::tempdir()?;
    let batches = |images, device| {
        let builder = DataLoaderBuilder::new(Stack).batch_size(BATCH).shuffle(0);
        builder.set_device(device).build(InMemDataset::new(images))
    };
    // It cannot do without a validation, so it gets one image.
    let test = batches(images[..1].to_vec(), Device::flex());
    SupervisedTraining::new(logs.path(), batches(images, device.clone()), test)
        .metric_train_numeric(LossMetric::new())
        .metric_train_numeric(AccuracyMetric::new())
        .with_application_logger(None)
        .num_epochs(1)
        .launch(Learner::new(net, AdamConfig::new().init(), RATE));
    Ok(())
}

impl InferenceStep for Net {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> ClassificationOutput {
        let (loss, output, targets) = self.classify(&batch);
        ClassificationOutput { loss, output, targets }
    }
}

impl TrainStep for Net {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = InferenceStep::step(self, batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}
