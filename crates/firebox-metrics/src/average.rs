//! Averages of values that the step gives.

mod geometric;
mod mean;
mod running;

pub use self::geometric::GeometricMean;
pub use self::mean::{Mean, MeanOf};
pub use self::running::RunningAverage;
