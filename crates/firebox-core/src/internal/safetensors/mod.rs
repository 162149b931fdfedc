//! The safetensors format, read and written one tensor at a time.
//!
//! A file is the length of its header, the header as JSON, and the tensors' bytes. The crate of that
//! name checks the header. Its own readers and writers need all tensors in memory at once.

mod header;
mod reader;
mod writer;

pub use header::{Entry, Header, RESERVED_NAME};
pub use reader::TensorFile;
pub use writer::write;
