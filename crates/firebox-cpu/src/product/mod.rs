//! Matrix products.
//!
//! They are not the `gemm` crate's, which flex uses. That one takes AVX-512 only by a feature that
//! would change the bits of Burn's own products, and sizes its blocks, and so its sums, by the
//! machine's caches.

mod matrix;
mod parallel;
mod serial;

pub use matrix::Matrix;
pub(crate) use parallel::product;
pub(crate) use serial::{Bias, DEPTH, WIDTH, multiply, multiply_with, rows_over};
