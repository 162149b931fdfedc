//! The stock attachments: thin glue between an engine and the rest of firebox.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod abbreviate;
mod checkpoint;
mod dump;
mod early_stopping;
mod ending;
mod epoch_outputs;
mod journal;
mod log;
mod measure;
mod metric_watch;
mod observation;
mod optimize;
mod outputs;
mod plateau;
mod process;
mod profile;
mod progress;
mod rate_finder;
mod replay;
mod scheduled;
mod stop_on_nan;
mod supervised;
mod time_limit;
mod timer;
mod validate;

pub use checkpoint::Checkpoint;
pub use dump::Dump;
pub use early_stopping::EarlyStopping;
pub use epoch_outputs::EpochOutputs;
pub use journal::Journal;
pub use log::{
    HistogramMonitor, LearningRateMonitor, Log, NormMonitor, ResourceMonitor, ThroughputMonitor,
};
pub use measure::Measure;
pub use optimize::{Optimize, trainer};
pub use outputs::Outputs;
pub use plateau::ReduceOnPlateau;
pub use profile::Profile;
pub use progress::Progress;
pub use rate_finder::{RateCurve, RateFinder};
pub use scheduled::Scheduled;
pub use stop_on_nan::{NonFinite, StopOnNan};
pub use supervised::{Supervised, supervised_evaluator, supervised_trainer};
pub use time_limit::TimeLimit;
pub use timer::Timer;
pub use validate::{VALIDATION_COMPLETED, VALIDATION_STARTED, Validate};

/// Puts a number into the user's state.
type Apply<U> = Box<dyn FnMut(&mut U, f64)>;

/// Takes tensors from a step's output.
type Select<B, O> =
    Box<dyn FnMut(&O) -> firebox_metrics::Input<<B as firebox_core::Backend>::Tensor>>;

/// Finds a learner in the user's state.
type Locate<U, M> = fn(&mut U) -> &mut firebox_learner::Learner<M>;
