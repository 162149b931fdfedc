//! Metrics of numbers that should be near their targets. The error is `target - prediction`.

mod absolute;
mod correlation;
mod elementwise;
mod kendall;
mod relative;
mod relative_to_mean;
mod symmetric;
mod vectors;

pub use self::absolute::{
    GeometricMeanAbsoluteError, ManhattanDistance, MaxAbsoluteError, MeanError, MedianAbsoluteError,
};
pub use self::correlation::{Pearson, R2, Spearman};
pub use self::elementwise::{Mae, Mse, Rmse};
pub use self::kendall::Kendall;
pub use self::relative::{Mape, MeanNormalizedBias, MedianAbsolutePercentageError};
pub use self::relative_to_mean::{GeometricMeanRelativeAbsoluteError, MedianRelativeAbsoluteError};
pub use self::symmetric::{
    CanberraDistance, FractionalAbsoluteError, FractionalBias, WaveHedgesDistance,
};
pub use self::vectors::{CosineSimilarity, MeanPairwiseDistance};
