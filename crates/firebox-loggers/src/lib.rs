//! Loggers and logger collections for firebox.
//!
//! A [`Logger`] is one destination. A [`Loggers`] collection is what a program talks to: it passes
//! each record to all of its loggers, on rank 0 only and off the training thread, and it rewinds
//! them when a checkpoint is loaded.
//!
//! ```
//! use firebox_loggers::{CsvLogger, Loggers, RunFolder, Status, TensorBoardLogger};
//!
//! # let logs = tempfile::tempdir()?;
//! let folder = RunFolder::new(&logs).with_name("digits")?;
//! let loggers =
//!     Loggers::builder().with(CsvLogger::new(&folder)).with(TensorBoardLogger::new(&folder)).build();
//!
//! loggers.log_metrics(1, [("loss", 0.5)])?;
//! loggers.finalize(Status::Success)?;
//!
//! let table = std::fs::read_to_string(logs.path().join("digits/version_0/metrics.csv"))?;
//! assert_eq!(table, "loss,step\r\n0.5,1\r\n");
//! # Ok::<(), firebox_core::Error>(())
//! ```

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod aggregation;
mod built_in;
mod collection;
mod entry;
mod failure;
mod files;
mod histogram;
mod hyperparams;
mod image;
#[doc(hidden)]
pub mod internal;
mod logger;
mod member;
mod memory;
#[cfg(feature = "mlflow")]
mod mlflow;
mod number;
mod run_context;
mod sync;
mod trace;

pub use aggregation::Aggregation;
pub use collection::{Loggers, LoggersBuilder};
pub use failure::{Failure, Failures};
#[cfg(feature = "wandb")]
pub use files::WandbLogger;
pub use files::{CsvLogger, JsonLinesLogger, RunFolder, TensorBoardLogger, Version};
pub use histogram::Histogram;
pub use hyperparams::{Hyperparam, Hyperparams};
pub use image::Image;
pub use logger::{Logger, Scalars, Stamp, Status};
pub use member::Member;
pub use memory::MemoryLogger;
#[cfg(feature = "mlflow")]
pub use mlflow::MlflowLogger;
pub use trace::TracingLogger;
