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

mod event;
mod filter;
mod registry;
mod trigger;

pub use event::builtin::{self, *};
pub use event::{Counter, Event};
#[doc(hidden)]
pub use filter::ZeroFilter;
pub use registry::HandlerId;
#[doc(hidden)]
pub use registry::Registry;
pub use trigger::Trigger;
