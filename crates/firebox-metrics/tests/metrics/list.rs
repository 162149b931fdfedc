//! Every metric, in one list. What all metrics promise is tested over it.

use firebox_core::{Persist, Result, Value};
use firebox_metrics::*;

use crate::device::Device;
use crate::samples::*;

/// The metrics whose totals do not grow with the samples, and then those whose totals do.
pub(crate) fn metrics() -> Vec<Entry> {
    let (binary, tags) = (Task::binary(), Task::multilabel(2));
    let padded = Task::multiclass(3).ignore_index(0);
    let bounded = [
        entry(CLASSES, Accuracy::new()),
        entry(CLASSES, Accuracy::new().task(padded)),
        entry(BINARY, Accuracy::new().task(binary)),
        entry(TAGS, Accuracy::new().task(tags)),
        entry(CLASSES, TopKAccuracy::new(2)),
        entry(CLASSES, TopKAccuracy::new(1).task(padded)),
        entry(TAGS, Precision::new().task(tags)),
        entry(CLASSES, Recall::new().task(padded)),
        entry(BINARY, FBeta::new().task(binary)),
        entry(CLASSES, Iou::new()),
        entry(CLASSES, Dice::new().average(Average::Weighted)),
        entry(CLASSES, Mcc::new().task(Task::default().classes_last())),
        entry(CLASSES, CohenKappa::new()),
        entry(CLASSES, CalibrationError::new()),
        entry(CLASSES, CalibrationError::new().task(Task::default().ignore_index(0))),
        entry(BINARY, CalibrationError::new().task(binary)),
        entry(BINARY, ConfusionMatrix::new().task(binary)),
        entry(TAGS, MultilabelConfusionMatrix::new().task(tags)),
        entry(CLASSES, ClassificationReport::new()),
        entry(CLASSES, SelectionRate::new()),
        entry(GROUPED, DemographicParityDifference::new(3)),
        entry(GROUPED_TAGS, DemographicParityDifference::new(2).task(tags)),
        entry(GROUPED, SubgroupAccuracyDifference::new(2).task(padded)),
        entry(GROUPED_TAGS, SubgroupAccuracyDifference::new(2).task(tags)),
        entry(ROWS, Mae::new()),
        entry(ROWS, Mse::new()),
        entry(NUMBERS, Rmse::new()),
        entry(NUMBERS, MeanError::new()),
        entry(NUMBERS, ManhattanDistance::new()),
        entry(NUMBERS, MaxAbsoluteError::new()),
        entry(NUMBERS, GeometricMeanAbsoluteError::new()),
        entry(NUMBERS, Mape::new()),
        entry(NUMBERS, MeanNormalizedBias::new()),
        entry(NUMBERS, CanberraDistance::new()),
        entry(NUMBERS, FractionalAbsoluteError::new()),
        entry(NUMBERS, FractionalBias::new()),
        entry(NUMBERS, WaveHedgesDistance::new()),
        entry(NUMBERS, R2::new()),
        entry(NUMBERS, Pearson::new()),
        entry(ROWS, CosineSimilarity::new()),
        entry(ROWS, MeanPairwiseDistance::new(3.0)),
        entry(LOGITS, Entropy::new()),
        entry(ROWS, KlDivergence::new()),
        entry(ROWS, JsDivergence::new()),
        entry(LOGITS, MutualInformation::new()),
        entry(LOGITS, InceptionScore::new()),
        entry(ROWS, Fid::new(3)),
        entry(CLASSES, CalinskiHarabasz::new()),
        entry(IMAGES, Psnr::new(1.0)),
        entry(IMAGES, Ssim::new(1.0).window(3, 1.0)),
        entry(IMAGES, MsSsim::new(1.0).window(3, 1.0).constants(0.01, 1.0).betas([0.4, 0.6])),
        entry(CLASSES, Perplexity::new().ignore_index(0)),
        entry(TEXTS, Bleu::new().max_order(2)),
        entry(TEXTS, RougeN::new(2)),
        entry(TEXTS, RougeL::new()),
        entry(TEXTS, Wer::new()),
        entry(TEXTS, Cer::new()),
        entry(ROWS, Ndcg::at(2)),
        entry(TAGS, Mrr::new()),
        entry(TAGS, HitRate::at(1)),
        entry(NUMBERS, Mean::new()),
        entry(VALUES, GeometricMean::new()),
        entry(VALUES, RunningAverage::new()),
        entry(VALUES, MeanOf::new("own", |batch| Ok(batch.tensor(0)?.to_f64s()))),
        entry(NUMBERS, Mape::new().map(f64::sqrt)),
        entry(
            GROUPED,
            DemographicParityDifference::new(2).zip(SubgroupAccuracyDifference::new(2), f64::max),
        ),
    ];
    let growing = [
        entry(CLASSES, RocAuc::new().task(padded)),
        entry(BINARY, RocAuc::new().task(binary)),
        entry(TAGS, AveragePrecision::new().task(tags)),
        entry(BINARY, RocCurve::new()),
        entry(BINARY, PrecisionRecallCurve::new()),
        entry(BOXES, DetectionMap::new(2)),
        entry(NUMBERS, MedianAbsoluteError::new()),
        entry(NUMBERS, MedianAbsolutePercentageError::new()),
        entry(NUMBERS, GeometricMeanRelativeAbsoluteError::new()),
        entry(NUMBERS, MedianRelativeAbsoluteError::new()),
        entry(NUMBERS, Spearman::new()),
        entry(NUMBERS, Kendall::new()),
        entry(SHIFTED_ROWS, Mmd::new(0.5)),
        entry(SHIFTED_ROWS, Hsic::new().sigma_y(0.5)),
        entry(CLASSES, Silhouette::new()),
        entry(CLASSES, DaviesBouldin::new()),
    ];
    bounded.into_iter().chain(growing.map(|entry| Entry { grows: true, ..entry })).collect()
}

pub(crate) struct Entry {
    /// The name of the metric's type.
    pub(crate) type_name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) grows: bool,
    make: Box<dyn Fn(Device) -> Box<dyn AnyMeter>>,
}

fn entry<M: Metric + 'static>(kind: Kind, metric: M) -> Entry {
    let path = std::any::type_name::<M>().split('<').next().unwrap();
    let make = move |device| Box::new(Meter::new(device, metric.clone()).unwrap()) as _;
    Entry { type_name: path.rsplit("::").next().unwrap(), kind, grows: false, make: Box::new(make) }
}

impl Entry {
    pub(crate) fn on(&self, device: Device) -> Box<dyn AnyMeter> {
        (self.make)(device)
    }

    /// A meter on `device` that has seen these batches.
    pub(crate) fn after<'a>(
        &self,
        device: Device,
        batches: impl IntoIterator<Item = &'a [u64]>,
    ) -> Box<dyn AnyMeter> {
        let mut meter = self.on(device);
        batches.into_iter().for_each(|seeds| meter.update(batch(self.kind, seeds)).unwrap());
        meter
    }
}

pub(crate) trait AnyMeter: Persist {
    fn update(&mut self, batch: Input) -> Result<()>;
    fn compute(&mut self) -> Result<Value>;
    fn reset(&mut self);
}

impl<M: Metric> AnyMeter for Meter<Device, M> {
    fn update(&mut self, batch: Input) -> Result<()> {
        Meter::update(self, batch)
    }

    fn compute(&mut self) -> Result<Value> {
        Meter::compute(self)
    }

    fn reset(&mut self) {
        Meter::reset(self);
    }
}

#[test]
fn the_list_has_every_metric_and_the_manual_too() {
    const OTHERS: &str = "Average CalibrationNorm Detections ErrorKind Gain GroundTruth Input \
        IntoInput KappaWeights Meter Metric MetricError Normalize Smoothing Task";
    let (listed, manual) = (metrics(), include_str!("../../../../docs/metrics.md"));
    let (_, exports) = include_str!("../../src/lib.rs").split_once("\npub use").unwrap();
    let words = exports.split(|letter: char| !letter.is_alphanumeric());
    let types = words.filter(|word| word.starts_with(char::is_uppercase));
    let types = types.filter(|name| OTHERS.split(' ').all(|other| other != *name));
    let mut count = 0;
    for name in types {
        assert!(listed.iter().any(|entry| entry.type_name == name), "{name} is not in the list");
        if !["MeanOf", "Derived", "Zip"].contains(&name) {
            assert!(
                ["`", "::"].iter().any(|end| manual.contains(&format!("`{name}{end}"))),
                "{name}"
            );
            count += 1;
        }
    }
    assert!(manual.contains(&format!("firebox has {count} metrics")), "there are {count}");
}
