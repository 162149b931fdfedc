//! The training loop: an [`Engine`] calls one step for each batch, and fires events around it.
//!
//! ```
//! use firebox_core::Host;
//! use firebox_engine::{Engine, Limit};
//! use firebox_events::EPOCH_COMPLETED;
//!
//! let mut engine = Engine::new(Host::new(), 0, |cx, batch: &i32| {
//!     *cx.user += batch;
//!     Ok(())
//! });
//! engine.on(EPOCH_COMPLETED, |cx| {
//!     if *cx.user >= 12 {
//!         cx.terminate();
//!     }
//!     Ok(())
//! })?;
//! engine.run([1, 2, 3], Limit::epochs(10))?;
//! assert_eq!(engine.state().epoch(), 2);
//! # Ok::<(), firebox_core::Error>(())
//! ```

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod data;
mod engine;
mod handler;
#[doc(hidden)]
pub mod internal;
mod random;
mod run_loop;
mod snapshot;
mod state;

pub use data::input::{Data, IntoData};
pub use data::source::{Position, Source};
pub use engine::Engine;
pub use handler::attachment::{Attachment, Handle, Stage, Start};
pub use handler::context::Cx;
pub use random::Stream;
pub use snapshot::{Restored, Snapshot};
pub use state::counters::Counters;
pub use state::limit::Limit;
pub use state::metrics::{Metrics, Reading};
pub use state::outcome::Outcome;
pub use state::refusal::Refusal;
pub use state::run_state::State;
