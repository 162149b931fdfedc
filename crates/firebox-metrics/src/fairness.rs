//! How a classifier's decisions fall on groups of samples.

mod gaps;
mod selection_rate;

pub use self::gaps::{DemographicParityDifference, SubgroupAccuracyDifference};
pub use self::selection_rate::SelectionRate;
