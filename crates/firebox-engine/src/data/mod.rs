//! Where batches come from.

pub(crate) mod first_batch;
pub(crate) mod input;
mod iterators;
pub(crate) mod reader;
mod skip;
pub(crate) mod source;
