//! firebox on Burn 0.21, for code that is generic over `B: AutodiffBackend`.
//!
//! - [`BurnModel`] is a module with its optimizer, which a `Learner` trains.
//! - [`BurnModule`] is a module alone, which an evaluator runs.
//! - [`loader`] makes a loader of Burn's `Dataset` and `Batcher`.
//! - [`Burn`] and [`BurnTensor`] are the device and its tensors, as firebox sees them. In training
//!   they are those of `B::InnerBackend`, so a step hands over its tensors with `.inner()`.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod backend;
mod data;
mod host;
mod model;
mod module;
mod optimizer;
mod parts;
mod tensor;
mod walk;

pub use backend::Burn;
pub use data::{BurnDataset, loader};
pub use model::BurnModel;
pub use module::BurnModule;
pub use tensor::BurnTensor;
