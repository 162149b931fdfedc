//! The stages that a stream is made of.

pub(super) mod batch;
pub(super) mod map;
pub(super) mod mix;
pub(super) mod pack;
pub(super) mod read;
