//! Sends a run to loggers: the `Log` attachment, and the monitors that give it more to log.

mod attachment;
mod curve;
mod histograms;
mod learning_rate;
mod named_learner;
mod norms;
mod row;
mod state;
mod table;
mod throughput;
mod triggers;
mod update_sampler;

pub use self::attachment::Log;
pub use self::histograms::HistogramMonitor;
pub use self::learning_rate::LearningRateMonitor;
pub use self::norms::NormMonitor;
pub use self::throughput::ThroughputMonitor;
