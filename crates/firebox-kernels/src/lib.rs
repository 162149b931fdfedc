//! Fast forms of Burn 0.22's own layers, for training on a CPU.
//!
//! Call `fast` in the place of `forward`. The model keeps its fields, parameter paths and checkpoints.
//!
//! ```
//! # #[cfg(feature = "flex")] {
//! use burn::{nn::LinearConfig, prelude::*};
//! use firebox_kernels::Fast;
//!
//! let device = Device::flex().autodiff();
//! let (layer, x) = (LinearConfig::new(4, 2).init(&device), Tensor::<2>::ones([3, 4], &device));
//! assert!(layer.fast(x.clone()).all_close(layer.forward(x), Some(1e-5), Some(1e-6)));
//! # }
//! ```
//!
//! The kernels take `f32` and half floats on flex. With another backend or type, or an option that has
//! no kernel, Burn runs the call, and [`fallbacks`] lists it. Shapes that do not fit go to Burn too,
//! which refuses them.
//!
//! Results agree with Burn's to rounding, and have the same bits on any number of threads.
//!
//! Under `firebox replay`, each call dumps its output and the gradient of that, on any backend.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod allocator;
mod bridge;
mod fallback;
mod half;
mod layers;
mod recompute;
mod traits;
mod watch;

pub use allocator::keep_freed_memory;
pub use fallback::{Fallback, fallbacks};
pub use firebox_cpu::instruction_set;
pub use layers::activation::{gelu, gelu_approximate, relu, silu, softmax};
pub use layers::attention::attend;
pub use layers::linear::project;
pub use layers::loss::classification;
pub use layers::mask::AttentionMask;
pub use recompute::recompute;
pub use traits::{Fast, FastAttention, FastLoss};
