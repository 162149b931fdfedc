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

mod attachment;
mod counters;
mod cx;
mod data;
mod dispatch;
mod drive;
mod engine;
mod feed;
mod hooks;
mod iterators;
mod launch;
mod limit;
mod lockstep;
mod metrics;
mod phase;
mod random;
mod refusal;
mod requests;
mod restore;
mod snapshot;
mod source;
mod state;
mod stopwatch;

pub use attachment::{Attachment, Handle, Stage, Start};
pub use counters::Counters;
pub use cx::Cx;
pub use data::{Data, IntoData};
pub use engine::{Engine, Outcome};
pub use limit::Limit;
#[doc(hidden)]
pub use lockstep::all_gather;
pub use metrics::{Metrics, Reading};
pub use random::Stream;
pub use refusal::Refusal;
pub use restore::Restored;
pub use snapshot::Snapshot;
pub use source::{Position, Source};
pub use state::State;
#[doc(hidden)]
pub use stopwatch::Stopwatch;
