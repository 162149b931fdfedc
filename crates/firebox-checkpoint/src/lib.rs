//! The checkpoint format of firebox.
//!
//! A training run needs only the `Checkpoint` attachment, which drives this crate. Come here to
//! read what a run has saved.
//!
//! | To | Use |
//! |---|---|
//! | load weights for inference | [`read_weights`] or [`read_weights_into`] |
//! | save weights alone | [`write_weights`] |
//! | look at, verify or read one checkpoint | [`Saved`] |
//!
//! ```
//! # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
//! let weights = firebox_checkpoint::read_weights(run)?;
//! assert_eq!(weights["linear.weight"].shape(), [2, 3]);
//! # Ok::<(), firebox_core::Error>(())
//! ```

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod fault;
mod format;
mod history;
#[doc(hidden)]
pub mod internal;
mod names;
mod retention;
mod saved;
mod snapshot;
mod store;
mod summary;
mod weights;

pub use fault::Fault;
pub use saved::Saved;
pub use summary::{Goal, Score, Summary};
pub use weights::{read_weights, read_weights_into, read_weights_of, write_weights};
