//! The checkpoint format of firebox.
//!
//! A training run needs only the `Checkpoint` attachment, which drives this crate. Come here to
//! read what a run has saved.
//!
//! | To | Use |
//! |---|---|
//! | load weights for inference | [`read_weights`] |
//! | save weights alone | [`write_weights`] |
//! | look at, verify or read one checkpoint | [`Saved`] |
//!
//! ```
//! # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
//! let weights = firebox_checkpoint::read_weights(run)?;
//! assert_eq!(weights["linear.weight"].shape(), [2, 3]);
//! # Ok::<(), firebox_core::Error>(())
//! ```

mod disk;
mod fault;
mod lock;
mod manifest;
mod names;
mod retention;
mod saved;
mod shelf;
mod snapshot;
mod store;
mod summary;
mod tensor_file;
mod tree;
mod weights;
mod writer;

pub use fault::Fault;
pub use saved::Saved;
pub use summary::{Goal, Score, Summary};
pub use weights::{read_weights, read_weights_of, write_weights};

/// The writing side, for the `Checkpoint` attachment. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::snapshot::Snapshot;
    pub use crate::store::Store;
}
