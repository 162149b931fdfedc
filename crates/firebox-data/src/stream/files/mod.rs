//! From the files of a corpus to its records.

pub(super) mod cache;
mod content;
pub(super) mod digest;
mod fields;
mod lines;
pub(super) mod listing;
pub(super) mod records;
pub(super) mod shard;
pub(super) mod unpacked;
