//! What the tests and the programs of this package share.

pub mod devices;
pub mod engine_cases;
pub mod metric_cases;
pub mod programs;
mod tools;
pub mod warnings;

pub use tools::{cases, skip};

/// How one recorded case went.
#[derive(Debug)]
pub struct Verdict {
    /// The name of the case.
    pub name: String,
    /// What differed, if anything did.
    pub failure: Option<String>,
}
