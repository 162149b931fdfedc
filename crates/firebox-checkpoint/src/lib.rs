//! The checkpoint format and store of firebox.
//!
//! A training run needs only the `Checkpoint` attachment, which drives this crate. Come here to
//! read what a run has saved, or to save from a loop of your own.
//!
//! | To | Use |
//! |---|---|
//! | load weights for inference | [`read_weights`] |
//! | look at, verify or read one checkpoint | [`Saved`] |
//! | save into a run folder and resume from it | [`Store`] |
//!
//! ```
//! use firebox_checkpoint::{Snapshot, Store, Summary, read_weights};
//! use firebox_core::Record;
//!
//! # let temporary = tempfile::tempdir()?;
//! # let run = temporary.path();
//! let model = Record::new().with_tensor("linear.bias", vec![0.5f32, 1.5].into());
//! let state = Record::new().with_child("user", Record::new().with_child("model", model));
//!
//! let mut store = Store::open(run)?;
//! store.save(Snapshot::new(Summary::new(500, 2), vec![state])?)?;
//! store.wait()?;
//!
//! let weights = read_weights(run.join("latest.safetensors"))?;
//! assert_eq!(weights["linear.bias"].to_f64s(), [0.5, 1.5]);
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

pub use fault::Fault;
pub use saved::Saved;
pub use snapshot::Snapshot;
pub use store::Store;
pub use summary::{Goal, Score, Summary};
pub use weights::{read_weights, read_weights_of, write_weights};
