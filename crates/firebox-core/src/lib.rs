//! The seam between firebox and a tensor library.
//!
//! Every feature of firebox is written once, against three traits:
//!
//! - [`Backend`]: a device, with the few tensor operations that a training loop needs.
//! - [`Model`]: a module with its optimizer, whose tensors are reached by path.
//! - [`Persist`]: anything that a checkpoint can save and load.
//!
//! [`Host`] is the backend of plain [`HostTensor`]s. It needs no tensor library.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

#[cfg(target_endian = "big")]
compile_error!("firebox keeps tensors as little-endian bytes and reads them in place");

mod backend;
mod dtype;
mod error;
mod host;
#[doc(hidden)]
pub mod internal;
mod late;
mod model;
pub mod operands;
mod persist;
mod record;
mod reference;
mod tensor;
#[cfg(feature = "testing")]
pub mod testing;
mod value;

pub use backend::Backend;
pub use dtype::{DType, Element};
pub use error::{BoxError, Context, Error, Result};
pub use host::Host;
pub use model::{Model, TensorOf, Weights};
pub use persist::{Persist, Plain};
pub use record::role::Role;
pub use record::tree::Record;
pub use reference::Distance;
pub use tensor::{HostTensor, Tensor, Tensors};
pub use value::Value;
