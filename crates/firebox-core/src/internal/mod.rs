//! What firebox's own crates share. It is no part of the public API.

pub mod path;
#[cfg(feature = "safetensors")]
pub mod safetensors;
pub mod tell;
pub mod text;
