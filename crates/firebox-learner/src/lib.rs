//! From a loss to an update: accumulation, clipping, averaging over ranks, schedules and a moving
//! average of weights.

mod accumulator;
mod average;
mod learner;
mod ranks;
pub mod schedule;

pub use learner::Learner;
pub use schedule::Schedule;
