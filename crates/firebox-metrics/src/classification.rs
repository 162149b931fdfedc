//! Metrics of `(scores or predicted labels, targets)`.

mod accuracy;
mod area;
mod calibration;
mod confusion;
pub(crate) mod counts;
mod curve;
pub(crate) mod macros;
mod per_class;
mod scores;
pub(crate) mod task;

pub use self::accuracy::{Accuracy, TopKAccuracy};
pub use self::area::{AveragePrecision, RocAuc};
pub use self::calibration::{CalibrationError, CalibrationNorm};
pub use self::confusion::{
    CohenKappa, ConfusionMatrix, KappaWeights, MultilabelConfusionMatrix, Normalize,
};
pub use self::curve::{PrecisionRecallCurve, RocCurve};
pub use self::per_class::{ClassificationReport, Dice, FBeta, Iou, Mcc, Precision, Recall};
pub use self::task::{Average, Task};
