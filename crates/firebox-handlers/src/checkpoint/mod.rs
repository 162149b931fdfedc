//! Saving and resuming a run. `settings` is the public type, and `attachment` ties the rest to it.

mod attachment;
mod cadence;
mod exchange;
mod gather;
mod messages;
mod name_check;
mod ranking;
mod restore;
mod settings;
mod signals;
mod storage;
mod watchdog;

pub use settings::Checkpoint;
