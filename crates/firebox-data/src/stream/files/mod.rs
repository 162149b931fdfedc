//! From the files of a corpus to its records.

pub(super) mod cache;
mod content;
mod lines;
pub(super) mod listing;
mod parse;
pub(super) mod records;
pub(super) mod shard;
pub(super) mod unpacked;
