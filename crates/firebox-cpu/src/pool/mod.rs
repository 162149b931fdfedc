//! Pooling of planes.

mod average;
mod halving;
mod max;

pub use average::{AveragePool, global_average, global_average_backward};
pub use max::MaxPool;
