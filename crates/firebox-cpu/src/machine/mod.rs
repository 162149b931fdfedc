//! What the kernels need of the machine: vector instructions, threads and memory.

pub(crate) mod output;
mod partial;
pub(crate) mod scratch;
pub(crate) mod simd;
pub(crate) mod threads;
pub(crate) mod vector;
