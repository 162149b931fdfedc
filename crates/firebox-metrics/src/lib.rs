//! Exact, mergeable metrics for firebox.
//!
//! A [`Metric`] is a formula with its totals. A [`Meter`] feeds it batches from any backend: it
//! shrinks each batch on the device and reads what is left later, many batches at a time.
//!
//! ```
//! use firebox_core::{Host, HostTensor, Value};
//! use firebox_metrics::{Accuracy, Meter};
//!
//! let mut accuracy = Meter::new(Host::new(), Accuracy::new())?;
//! let scores = HostTensor::new([2, 3], vec![0.1f32, 0.7, 0.2, 0.8, 0.1, 0.1])?;
//! accuracy.update((scores, vec![1, 2]))?;
//! assert_eq!(accuracy.compute()?, Value::Scalar(0.5));
//! # Ok::<(), firebox_core::Error>(())
//! ```
//!
//! | Task | Metrics |
//! |---|---|
//! | Classification | [`Accuracy`], [`TopKAccuracy`], [`Precision`], [`Recall`], [`FBeta`], [`Iou`], [`Dice`], [`CohenKappa`], [`Mcc`], [`RocAuc`], [`AveragePrecision`], [`CalibrationError`] |
//! | Curves and tables | [`RocCurve`], [`PrecisionRecallCurve`], [`ConfusionMatrix`], [`MultilabelConfusionMatrix`], [`ClassificationReport`] |
//! | Fairness | [`SelectionRate`], [`DemographicParityDifference`], [`SubgroupAccuracyDifference`] |
//! | Detection | [`DetectionMap`] |
//! | Regression | [`Mae`], [`Mse`], [`Rmse`], [`MeanError`], [`ManhattanDistance`], [`MaxAbsoluteError`], [`MedianAbsoluteError`], [`GeometricMeanAbsoluteError`], [`CosineSimilarity`], [`MeanPairwiseDistance`] |
//! | Relative errors | [`Mape`], [`MedianAbsolutePercentageError`], [`MeanNormalizedBias`], [`CanberraDistance`], [`FractionalAbsoluteError`], [`FractionalBias`], [`WaveHedgesDistance`], [`GeometricMeanRelativeAbsoluteError`], [`MedianRelativeAbsoluteError`] |
//! | Correlation | [`R2`], [`Pearson`], [`Spearman`], [`Kendall`] |
//! | Distributions | [`Entropy`], [`KlDivergence`], [`JsDivergence`], [`MutualInformation`], [`InceptionScore`] |
//! | Features | [`Fid`], [`Mmd`], [`Hsic`] |
//! | Clustering | [`Silhouette`], [`DaviesBouldin`], [`CalinskiHarabasz`] |
//! | Images | [`Psnr`], [`Ssim`], [`MsSsim`] |
//! | Language | [`Perplexity`], [`Bleu`], [`RougeN`], [`RougeL`], [`Wer`], [`Cer`] |
//! | Ranking | [`Ndcg`], [`Mrr`], [`HitRate`] |
//! | Averages | [`Mean`], [`GeometricMean`], [`RunningAverage`] |
//! | Your own | [`MeanOf`], [`Metric::map`], [`Metric::zip`], [`Metric::derive`], or implement [`Metric`] |

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

// What all metrics are made of.
mod argmax;
mod builtin;
mod check;
mod derived;
mod error;
mod input;
mod linalg;
mod meter;
mod metric;
mod readers;
mod rows;
mod shrink;
mod totals;

// The metrics, by task.
mod average;
mod classification;
mod clustering;
mod detection;
mod distribution;
mod fairness;
mod features;
mod image;
mod ranking;
mod regression;
mod text;

pub use average::{GeometricMean, Mean, MeanOf, RunningAverage};
pub use classification::{
    Accuracy, Average, AveragePrecision, CalibrationError, CalibrationNorm, ClassificationReport,
    CohenKappa, ConfusionMatrix, Dice, FBeta, Iou, KappaWeights, Mcc, MultilabelConfusionMatrix,
    Normalize, Precision, PrecisionRecallCurve, Recall, RocAuc, RocCurve, Task, TopKAccuracy,
};
pub use clustering::{CalinskiHarabasz, DaviesBouldin, Silhouette};
pub use derived::formula::{Derived, Zip};
pub use detection::{DetectionMap, Detections, GroundTruth};
pub use distribution::{Entropy, InceptionScore, JsDivergence, KlDivergence, MutualInformation};
pub use error::{ErrorKind, MetricError};
pub use fairness::{DemographicParityDifference, SelectionRate, SubgroupAccuracyDifference};
pub use features::{Fid, Hsic, Mmd};
pub use image::{MsSsim, Psnr, Ssim};
pub use input::{Input, IntoInput};
pub use meter::Meter;
pub use metric::Metric;
pub use ranking::{Gain, HitRate, Mrr, Ndcg};
pub use regression::{
    CanberraDistance, CosineSimilarity, FractionalAbsoluteError, FractionalBias,
    GeometricMeanAbsoluteError, GeometricMeanRelativeAbsoluteError, Kendall, Mae,
    ManhattanDistance, Mape, MaxAbsoluteError, MeanError, MeanNormalizedBias, MeanPairwiseDistance,
    MedianAbsoluteError, MedianAbsolutePercentageError, MedianRelativeAbsoluteError, Mse, Pearson,
    R2, Rmse, Spearman, WaveHedgesDistance,
};
pub use text::{Bleu, Cer, Perplexity, RougeL, RougeN, Smoothing, Wer};
