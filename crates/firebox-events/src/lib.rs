//! Events, filters, unions and the handler registry.
//!
//! An [`Event`] is a point in a run. Filters and `|` turn events into a [`Trigger`]:
//!
//! ```
//! use firebox_events::{COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED};
//!
//! let report = ITERATION_COMPLETED.every(100) | EPOCH_COMPLETED.after(2) | COMPLETED;
//! assert!(report.matches(ITERATION_COMPLETED, 300));
//! assert!(!report.matches(EPOCH_COMPLETED, 2));
//! ```

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod event;
mod filter;
mod registry;
mod trigger;

pub use event::builtin::{
    COMPLETED, DATA_EXHAUSTED, EPOCH_COMPLETED, EPOCH_STARTED, ERROR, GET_BATCH_COMPLETED,
    GET_BATCH_STARTED, INTERRUPT, ITERATION_COMPLETED, ITERATION_STARTED, SNAPSHOT_STARTED,
    STARTED, TERMINATE, TERMINATE_EPOCH, UPDATE_COMPLETED,
};
pub use event::{Counter, Event, builtin};
pub use registry::HandlerId;
pub use trigger::Trigger;

/// For the engine. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::filter::ZeroFilter;
    pub use crate::registry::Registry;
}
