//! firebox on Burn 0.22.
//!
//! - [`BurnModel`] is a module with its optimizer, which a `Learner` trains.
//! - [`BurnModule`] is a module alone, which an evaluator runs.
//! - [`loader`] makes a loader of Burn's `Dataset` and `Batcher`.
//! - [`fused_adam`] and [`fused_adamw`] are Burn's Adam and AdamW, faster on a CPU.
//! - [`Burn`] and [`BurnTensor`] are the device and its tensors, as firebox sees them.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod adam;
mod backend;
mod batch_norm;
mod data;
mod half;
mod host;
mod lora;
mod model;
mod module;
#[cfg(feature = "flex")]
mod one_pass;
mod optimizer;
mod optimizer_state;
mod parts;
mod tensor;
mod walk;

pub use adam::{fused_adam, fused_adamw};
pub use backend::Burn;
pub use data::{BurnDataset, loader};
pub use model::BurnModel;
pub use module::BurnModule;
pub use tensor::BurnTensor;
