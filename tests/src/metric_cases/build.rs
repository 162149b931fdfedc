//! From a case's `metric` and `params` to firebox's types.

use std::any::Any;

use anyhow::{Context, bail};
use firebox::metrics::*;
use firebox::{Backend, Error, Persist, Result, Value};
use serde::Deserialize;

/// A [`Meter`] of any metric.
pub(super) trait AnyMeter<B: Backend>: Persist + Any {
    fn update(&mut self, batch: Input<B::Tensor>) -> Result<()>;
    fn compute(&mut self) -> Result<Value>;
    fn merge(&mut self, other: &dyn AnyMeter<B>) -> Result<()>;
    fn reset(&mut self);
}

impl<B: Backend, M: Metric + 'static> AnyMeter<B> for Meter<B, M> {
    fn update(&mut self, batch: Input<B::Tensor>) -> Result<()> {
        Meter::update(self, batch)
    }

    fn compute(&mut self) -> Result<Value> {
        Meter::compute(self)
    }

    fn merge(&mut self, other: &dyn AnyMeter<B>) -> Result<()> {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        Meter::merge(self, other.ok_or_else(|| Error::new("the metrics differ"))?)
    }

    fn reset(&mut self) {
        Meter::reset(self);
    }
}

pub(super) fn meter<B: Backend>(
    backend: &B,
    metric: &str,
    params: &Params,
) -> anyhow::Result<Box<dyn AnyMeter<B>>> {
    macro_rules! by_name {
        ($($name:literal => $metric:expr,)+) => {
            match metric {
                $($name => Box::new(Meter::new(backend.clone(), $metric)?),)+
                _ => bail!("there is no metric `{metric}`"),
            }
        };
    }
    macro_rules! need {
        ($param:ident) => {
            params.$param.clone().context(concat!("`", stringify!($param), "` is missing"))?
        };
    }
    let (task, average) = (|| params.task(), || params.average());
    Ok(by_name! {
        "accuracy" => params.accuracy()?,
        "top_k_accuracy" => TopKAccuracy::new(need!(k)).task(task()?),
        "precision" => Precision::new().task(task()?).average(average()?),
        "recall" => Recall::new().task(task()?).average(average()?),
        "fbeta" => FBeta::new().task(task()?).average(average()?).beta(need!(beta)),
        "iou" => Iou::new().task(task()?).average(average()?),
        "dice" => Dice::new().task(task()?).average(average()?),
        "confusion_matrix" => ConfusionMatrix::new().task(task()?).normalize(params.normalize()?),
        "cohen_kappa" => CohenKappa::new().task(task()?).weights(need!(weights)),
        "mcc" => Mcc::new().task(task()?),
        "roc_auc" => RocAuc::new().task(task()?).average(average()?),
        "average_precision" => AveragePrecision::new().task(task()?).average(average()?),
        "calibration_error" =>
            CalibrationError::new().task(task()?).bins(need!(n_bins)).norm(need!(norm)),
        "mae" => Mae::new(),
        "mse" => Mse::new(),
        "rmse" => Rmse::new(),
        "r2" => R2::new(),
        "pearson" => Pearson::new(),
        "spearman" => Spearman::new(),
        "cosine_similarity" => CosineSimilarity::new(),
        "average" => Mean::new(),
        "running_average" => RunningAverage::new().alpha(need!(alpha)),
        "perplexity" =>
            params.ignore_index.into_iter().fold(Perplexity::new(), Perplexity::ignore_index),
        "psnr" => Psnr::new(need!(data_range)),
        "ssim" => Ssim::new(need!(data_range))
            .window(need!(kernel_size), need!(sigma))
            .constants(need!(k1), need!(k2)),
        "bleu" => Bleu::new().max_order(need!(max_order)).smoothing(need!(smooth)),
        "rouge_n" => RougeN::new(need!(n)),
        "rouge_l" => RougeL::new(),
        "wer" => Wer::new(),
        "cer" => Cer::new(),
        "ndcg" => params.k.map_or_else(Ndcg::new, Ndcg::at).gain(need!(gain)),
        "mrr" => params.k.map_or_else(Mrr::new, Mrr::at),
        "hit_rate" => params.k.map_or_else(HitRate::new, HitRate::at),
        "manhattan" => ManhattanDistance::new(),
        "max_absolute_error" => MaxAbsoluteError::new(),
        "mean_error" => MeanError::new(),
        "median_absolute_error" => MedianAbsoluteError::new(),
        "geometric_mean_absolute_error" => GeometricMeanAbsoluteError::new(),
        "canberra" => CanberraDistance::new(),
        "fractional_absolute_error" => FractionalAbsoluteError::new(),
        "fractional_bias" => FractionalBias::new(),
        "wave_hedges" => WaveHedgesDistance::new(),
        "mape" => Mape::new(),
        "median_absolute_percentage_error" => MedianAbsolutePercentageError::new(),
        "mean_normalized_bias" => MeanNormalizedBias::new(),
        "geometric_mean_relative_absolute_error" => GeometricMeanRelativeAbsoluteError::new(),
        "median_relative_absolute_error" => MedianRelativeAbsoluteError::new(),
        "kendall" => Kendall::new(),
        "geometric_mean" => GeometricMean::new(),
        "mean_pairwise_distance" => MeanPairwiseDistance::new(need!(p)),
        "entropy" => Entropy::new(),
        "kl_divergence" => KlDivergence::new(),
        "js_divergence" => JsDivergence::new(),
        "mutual_information" => MutualInformation::new(),
        "inception_score" => InceptionScore::new(),
        "mmd" => Mmd::new(need!(var)),
        "hsic" => params.hsic(),
        "fid" => Fid::new(need!(num_features)),
        "roc_curve" => RocCurve::new().task(task()?),
        "precision_recall_curve" => PrecisionRecallCurve::new().task(task()?),
        "multilabel_confusion_matrix" =>
            MultilabelConfusionMatrix::new().task(task()?).normalize(params.normalize()?),
        "classification_report" => ClassificationReport::new().task(task()?),
        "silhouette" => Silhouette::new(),
        "davies_bouldin" => DaviesBouldin::new(),
        "calinski_harabasz" => CalinskiHarabasz::new(),
        "selection_rate" => SelectionRate::new().task(task()?),
        "demographic_parity_difference" =>
            DemographicParityDifference::new(need!(num_groups)).task(task()?),
        "subgroup_accuracy_difference" =>
            SubgroupAccuracyDifference::new(need!(num_groups)).task(task()?),
        "ms_ssim" => MsSsim::new(need!(data_range))
            .window(need!(kernel_size), need!(sigma))
            .constants(need!(k1), need!(k2))
            .betas(need!(betas)),
        "detection_map" => DetectionMap::new(need!(num_classes)),
    })
}

/// The settings of all metrics together.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Params {
    task: Option<String>,
    num_classes: Option<usize>,
    num_labels: Option<usize>,
    threshold: Option<f64>,
    ignore_index: Option<i64>,
    mode: Option<String>,
    average: Option<String>,
    normalize: Option<String>,
    weights: Option<KappaWeights>,
    beta: Option<f64>,
    k: Option<usize>,
    n_bins: Option<usize>,
    norm: Option<CalibrationNorm>,
    alpha: Option<f64>,
    data_range: Option<f64>,
    kernel_size: Option<usize>,
    sigma: Option<f64>,
    k1: Option<f64>,
    k2: Option<f64>,
    max_order: Option<usize>,
    smooth: Option<Smoothing>,
    n: Option<usize>,
    gain: Option<Gain>,
    p: Option<f64>,
    var: Option<f64>,
    sigma_x: Option<f64>,
    sigma_y: Option<f64>,
    num_features: Option<usize>,
    num_groups: Option<usize>,
    betas: Option<Vec<f64>>,
}

impl Params {
    fn task(&self) -> anyhow::Result<Task> {
        let task = match (self.task.as_deref(), self.num_classes, self.num_labels) {
            (Some("binary"), ..) => Task::binary(),
            (Some("multiclass"), Some(classes), _) => Task::multiclass(classes),
            (Some("multilabel"), _, Some(labels)) => Task::multilabel(labels),
            (task, ..) => bail!("the task {task:?} is unknown, or lacks its size"),
        };
        let task = self.threshold.into_iter().fold(task, Task::threshold);
        Ok(self.ignore_index.into_iter().fold(task, Task::ignore_index))
    }

    fn accuracy(&self) -> anyhow::Result<Accuracy> {
        let accuracy = Accuracy::new().task(self.task()?);
        Ok(match self.mode.as_deref() {
            None | Some("exact") => accuracy,
            Some("per_label") => accuracy.per_label(),
            Some(mode) => bail!("there is no mode `{mode}`"),
        })
    }

    fn hsic(&self) -> Hsic {
        let hsic = self.sigma_x.into_iter().fold(Hsic::new(), Hsic::sigma_x);
        self.sigma_y.into_iter().fold(hsic, Hsic::sigma_y)
    }

    fn average(&self) -> anyhow::Result<Average> {
        Ok(match self.average.as_deref() {
            // The curves of a binary task have nothing to average, so their cases do not say.
            None | Some("binary") => Average::Binary,
            Some("micro") => Average::Micro,
            Some("macro") => Average::Macro,
            Some("weighted") => Average::Weighted,
            Some("none") => Average::PerClass,
            Some(average) => bail!("there is no average `{average}`"),
        })
    }

    fn normalize(&self) -> anyhow::Result<Normalize> {
        Ok(match self.normalize.as_deref() {
            None | Some("none") => Normalize::None,
            Some("true") => Normalize::Targets,
            Some("pred") => Normalize::Predictions,
            Some("all") => Normalize::All,
            Some(by) => bail!("cannot normalize by `{by}`"),
        })
    }
}
