//! The files of one checkpoint. `docs/checkpoint-format.md` specifies them.

pub(crate) mod checksum;
pub(crate) mod export;
pub(crate) mod manifest;
mod non_finite;
pub(crate) mod tree;
pub(crate) mod write;
