//! What firebox's own crates share. It is no part of the public API.

pub mod chunks;
pub mod digest;
pub mod file;
pub mod freezing;
pub mod json_float;
pub mod late;
pub mod near;
pub mod owner;
pub mod panic;
pub mod part;
pub mod path;
pub mod pattern;
pub mod precision;
pub mod probe;
pub mod run;
#[cfg(feature = "safetensors")]
pub mod safetensors;
pub mod scope;
pub mod status;
pub mod step_context;
pub mod tell;
pub mod text;
pub mod ties;
pub mod weights;

/// A record as a message, with the large tensors left out.
pub mod wire {
    pub use crate::record::wire::{pack, unpack};
}
