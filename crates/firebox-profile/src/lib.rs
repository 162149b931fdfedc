//! A run profiler for firebox that reads and writes ETDump, the profile format of ExecuTorch.
//!
//! - A [`Profiler`] records runs. Within one, [`scope()`] times a stretch of work, [`log_tensor`]
//!   keeps a tensor, and a [`SpanLayer`] turns `tracing` spans into scopes.
//! - A [`Program`] is a module with its weights, whose method calls are such runs.
//! - An [`EtDump`] is a profile that has been recorded, here or by ExecuTorch. It gives a
//!   [`Summary`], its tensors, JSON and a Chrome trace.
//!
//! ```
//! use firebox_core::Host;
//! use firebox_profile::{Options, Profiler, log_tensor, scope};
//!
//! let host = Host::new();
//! let profiler = Profiler::new(&host, Options::new().debug_buffer_size(1 << 20));
//! for batch in [vec![1.0f32, 2.0], vec![3.0, 4.0]] {
//!     profiler.run("predict", || {
//!         let _scope = scope("normalize");
//!         log_tensor(&host, "batch", batch);
//!     })?;
//! }
//!
//! let profile = profiler.etdump()?;
//! assert_eq!(profile.tensors()?.len(), 2);
//! println!("{}", profile.summary());
//! # Ok::<(), firebox_core::Error>(())
//! ```

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod etdump;
mod program;
mod record;
mod summary;
mod trace;

pub use etdump::{Dropped, EtDump, LoggedTensor, Run, TimedScope};
pub use program::Program;
pub use record::{Options, Profiler, Recording, Scope, SpanLayer, log_tensor, scope};
pub use summary::{ScopeStats, Summary};
