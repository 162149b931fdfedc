//! A data loader whose order depends only on the seed and the pass: not on the number of worker
//! threads or ranks, nor on where a run was resumed.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod dataset;
#[allow(dead_code, unused_imports)]
mod format;
mod loader;
#[allow(dead_code)]
mod permutation;
mod plan;
mod prefetch;
mod stream;

pub use dataset::Dataset;
pub use loader::Loader;
pub use stream::{Corpus, DataStream, Document, Packed, StreamLoader, StreamMonitor, Tokenizer};
