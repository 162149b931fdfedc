//! The stock attachments: thin glue between an engine and the rest of firebox.

mod checkpoint;
mod dump;
mod early_stopping;
mod log;
mod measure;
mod optimize;
mod profile;
mod progress;
mod short;
mod supervised;
mod validate;
mod watch;

pub use checkpoint::Checkpoint;
pub use dump::Dump;
pub use early_stopping::EarlyStopping;
pub use log::{HistogramMonitor, LearningRateMonitor, Log, NormMonitor, ThroughputMonitor};
pub use measure::Measure;
pub use optimize::{Optimize, trainer};
pub use profile::Profile;
pub use progress::Progress;
pub use supervised::{Supervised, supervised_evaluator, supervised_trainer};
pub use validate::{VALIDATION_COMPLETED, VALIDATION_STARTED, Validate};

/// Finds a learner in the user's state.
type Locate<U, M> = fn(&mut U) -> &mut firebox_learner::Learner<M>;
