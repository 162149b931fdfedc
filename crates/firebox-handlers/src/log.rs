//! Sends a run to loggers: the `Log` attachment, and the monitors that give it more to log.

mod attachment;
mod curve;
mod growth;
mod histograms;
mod learning_rate;
mod named_learner;
mod norms;
mod paused_row;
mod resources;
mod row;
mod state;
mod status;
mod table;
mod throughput;
mod triggers;
mod update_sampler;

pub use self::attachment::Log;
pub use self::histograms::HistogramMonitor;
pub use self::learning_rate::LearningRateMonitor;
pub use self::norms::NormMonitor;
pub use self::resources::ResourceMonitor;
pub use self::throughput::ThroughputMonitor;
