//! The usual training run in one call, and its configuration.
//!
//! [`Fit`] only assembles the public parts of firebox, and hands out its engine. [`config`] fills a
//! struct of yours from the command line, and [`exit_code`] ends the program.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod config;
mod evaluation;
mod exit;
mod fit;
mod fitted;
mod mode;
mod model_summary;
mod run;

use firebox_core::{TensorOf, Weights};
use firebox_engine::Engine;
use firebox_handlers::Supervised;

pub use config::{config, config_from};
pub use exit::{Interrupted, exit_code};
pub use fit::Fit;
pub use fitted::Fitted;
pub use mode::FitMode;

/// An engine with the state `U`, whose step takes a batch `T` through the model `M`.
type Stepping<M, U, T> = Engine<'static, <M as Weights>::Backend, U, T, Supervised<TensorOf<M>>>;
