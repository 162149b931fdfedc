//! What firebox's own crates share. It is no part of the public API.

pub mod file;
pub mod open_groups;
pub mod owner;
pub mod path;
pub mod run;
#[cfg(feature = "safetensors")]
pub mod safetensors;
pub mod tell;
pub mod text;
