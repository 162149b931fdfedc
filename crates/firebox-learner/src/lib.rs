//! From a loss to an update: accumulation, clipping, averaging over ranks, schedules, groups of
//! parameters, mixed precision and a moving average of weights.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod accumulator;
mod average;
mod group;
mod groups;
#[doc(hidden)]
pub mod internal;
mod learner;
mod precision;
mod ranks;
pub mod schedule;
mod skipping;

pub use group::Group;
pub use learner::Learner;
pub use precision::MixedPrecision;
pub use schedule::Schedule;
