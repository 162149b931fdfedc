//! Loaders, samplers, tables and streams. Their order depends only on the seed and the pass: not on
//! the number of worker threads or ranks, nor on where a run was resumed.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod classes;
mod dataset;
mod digest;
mod fingerprint;
mod format;
mod labels;
mod lengths;
mod loader;
mod order;
mod permutation;
mod plan;
mod prefetch;
mod sampler;
mod shape;
mod share;
mod split;
mod stream;
mod subset;
mod table;

pub use dataset::Dataset;
pub use labels::Labels;
pub use loader::Loader;
pub use sampler::Draw;
pub use split::Split;
pub use stream::{Corpus, DataStream, Document, Packed, StreamLoader, StreamMonitor, Tokenizer};
pub use subset::Subset;
pub use table::{Table, TableFormat};

/// What `Fit` needs of a loader. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::loader::each_once::each_once;
}
