//! Metrics of `(scores or predicted labels, targets)`.

mod accuracy;
mod calibration;
mod confusion;
mod curve;
mod per_class;
mod task;

pub use self::accuracy::{Accuracy, TopKAccuracy};
pub use self::calibration::{CalibrationError, CalibrationNorm};
pub use self::confusion::{CohenKappa, ConfusionMatrix, KappaWeights, Normalize};
pub use self::curve::{AveragePrecision, RocAuc};
pub use self::per_class::{Dice, FBeta, Iou, Mcc, Precision, Recall};
pub use self::task::{Average, Task};

/// Gives a metric whose settings have a `task` the method that sets it.
macro_rules! with_task {
    ($type:ty) => {
        impl $type {
            /// Says what the inputs mean. The default is [`Task::default`]: class scores.
            #[must_use]
            pub fn task(mut self, task: Task) -> Self {
                self.settings.task = task;
                self
            }
        }
    };
}

/// Gives a metric whose settings have an `average` the method that sets it.
macro_rules! with_average {
    ($type:ty) => {
        impl $type {
            /// Says how classes are combined. The default is [`Average::Binary`] for a binary task,
            /// and otherwise [`Average::Macro`].
            #[must_use]
            pub fn average(mut self, average: Average) -> Self {
                self.settings.average = Some(average);
                self
            }
        }
    };
}

use {with_average, with_task};
