//! A data loader whose order depends only on the seed and the pass: not on the number of worker
//! threads or ranks, nor on where a run was resumed.

mod dataset;
mod loader;
mod plan;
mod prefetch;

pub use dataset::Dataset;
pub use loader::Loader;
