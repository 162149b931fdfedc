//! The arithmetic behind `firebox-kernels`, on slices. It is no part of firebox's public API.
//!
//! It names no type of Burn, so it builds beside Burn, and tests and tunes without it. Callers check
//! shapes: a slice of the wrong length panics here.
//!
//! **No result depends on the number of threads.** Where a sum spans tasks, their borders follow from
//! the shapes alone, and the partial sums are added in order. A vector has 16 lanes on every
//! instruction set, so AVX2 and AVX-512 give the same bits too.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

pub mod activation;
pub mod attention;
pub mod batch_norm;
pub mod conv;
pub mod cross_entropy;
pub mod digest;
pub mod dropout;
pub mod embedding;
pub mod layer_norm;
pub mod linear;
pub mod pool;
pub mod softmax;
pub mod update;

mod machine;
mod product;
mod reduce;
mod windows;

pub use machine::simd::instruction_set;
pub use product::Matrix;
pub use windows::{Axis, Windows};
