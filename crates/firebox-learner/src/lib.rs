//! From a loss to an update: accumulation, clipping, averaging over ranks, schedules and a moving
//! average of weights.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod accumulator;
mod average;
#[doc(hidden)]
pub mod internal;
mod learner;
mod ranks;
pub mod schedule;

pub use learner::Learner;
pub use schedule::Schedule;
