//! Reads the folders of training runs, for the `firebox` program. It is no part of firebox's public API.
//!
//! [`Runs`] finds the runs below a folder and follows their files, which may be firebox's, Lightning's or
//! anyone's event files. [`table`], [`page`] and [`dashboard`] show them. Nothing here changes a run.
//!
//! `discovery` groups folders into runs. For each, `files` reads the curves and the hyper-parameters, and
//! `standing` works out the status. An [`Overview`] keeps only each run's last and best values.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]
#![allow(missing_docs, reason = "only the `firebox` program uses it")]

pub mod dashboard;
pub mod page;
pub mod table;

mod discovery;
mod files;
mod metrics;
mod overview;
mod run;
mod runs;
mod series;
mod standing;
mod wording;

pub use firebox_checkpoint::Goal;
pub use overview::{Overview, Summary};
pub use runs::Runs;
