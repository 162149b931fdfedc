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
//! | Family | Metrics |
//! |---|---|
//! | Decisions | [`Accuracy`], [`TopKAccuracy`], [`Precision`], [`Recall`], [`FBeta`], [`Iou`], [`Dice`], [`ConfusionMatrix`], [`CohenKappa`], [`Mcc`] |
//! | Scores | [`RocAuc`], [`AveragePrecision`], [`CalibrationError`] |
//! | Regression | [`Mae`], [`Mse`], [`Rmse`], [`R2`], [`Pearson`], [`Spearman`], [`CosineSimilarity`] |
//! | Averages | [`Mean`], [`RunningAverage`] |
//! | Language | [`Perplexity`], [`Bleu`], [`RougeN`], [`RougeL`], [`Wer`], [`Cer`] |
//! | Images | [`Psnr`], [`Ssim`] |
//! | Ranking | [`Ndcg`], [`Mrr`], [`HitRate`] |
//! | Your own | [`MeanOf`], [`Metric::map`], [`Metric::zip`], [`Metric::derive`], or implement [`Metric`] |

mod argmax;
mod builtin;
mod check;
mod classification;
mod correlation;
mod derived;
mod error;
mod image;
mod input;
mod mean;
mod meter;
mod metric;
mod perplexity;
mod ranking;
mod regression;
mod running;
mod shrink;
mod text;
mod totals;

pub use classification::{
    Accuracy, Average, AveragePrecision, CalibrationError, CalibrationNorm, CohenKappa,
    ConfusionMatrix, Dice, FBeta, Iou, KappaWeights, Mcc, Normalize, Precision, Recall, RocAuc,
    Task, TopKAccuracy,
};
pub use correlation::{Pearson, R2, Spearman};
pub use derived::{Derived, Zip};
pub use error::{ErrorKind, MetricError};
pub use image::{Psnr, Ssim};
pub use input::{Input, IntoInput};
pub use mean::{Mean, MeanOf};
pub use meter::Meter;
pub use metric::Metric;
pub use perplexity::Perplexity;
pub use ranking::{Gain, HitRate, Mrr, Ndcg};
pub use regression::{CosineSimilarity, Mae, Mse, Rmse};
pub use running::RunningAverage;
pub use text::{Bleu, Cer, RougeL, RougeN, Smoothing, Wer};
