//! Each file checks whether its kernels can take a call, and ties them to Burn's modules.

pub(crate) mod activation;
pub(crate) mod attention;
mod conv;
mod dropout;
mod embedding;
pub(crate) mod linear;
pub(crate) mod loss;
pub(crate) mod mask;
mod norm;
mod pool;
mod transformer;
mod windows;
