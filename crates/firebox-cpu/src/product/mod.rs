//! Matrix products.
//!
//! The `gemm` crate, which flex uses, does not serve for two reasons. It uses AVX-512 only with a
//! feature that would change the bits of Burn's own products. And it sizes its blocks by the machine's
//! caches, so its sums round differently on each machine.

mod matrix;
mod parallel;
mod serial;

pub use matrix::Matrix;
pub(crate) use parallel::product;
pub(crate) use serial::{Bias, DEPTH, WIDTH, multiply, multiply_with, rows_over};
