//! Each file checks whether its kernels can take a call, and ties them to Burn's modules.

pub mod activation;
pub(crate) mod attention;
mod conv;
mod dropout;
mod embedding;
pub(crate) mod linear;
mod loss;
pub(crate) mod mask;
mod norm;
mod pool;
mod transformer;
mod windows;
