//! The loggers as their users meet them.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod aggregation;
mod collection;
mod event_files;
mod failures;
mod files;
#[cfg(feature = "mlflow")]
mod mlflow;
mod resume;
mod stored;
mod support;
#[cfg(feature = "wandb")]
mod wandb;
