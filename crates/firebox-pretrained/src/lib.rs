//! Weights from Hugging Face and PyTorch into a model, and back out.
//!
//! [`Pretrained`] opens a folder or a file. One map of names serves for loading it and for the
//! [`Export`] of what has been trained. Transposes and the names of norms follow from the types of the
//! model's layers.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod adapter;
mod config;
mod export;
mod files;
mod load;
mod names;
mod prefix;
mod source;
mod tensor;

pub use export::Export;
pub use source::Pretrained;
