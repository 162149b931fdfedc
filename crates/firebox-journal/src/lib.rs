//! The journal of a run, and what is made of it. It is no part of firebox's public API.
//!
//! | Module | Its job |
//! |---|---|
//! | [`entry`] | what is recorded of an iteration |
//! | [`file`](mod@file) | the journal on disk |
//! | [`setup`] | how the run was started |
//! | [`compare`] | where two records part |
//! | [`replay`] | what `firebox replay` and the replayed program tell each other |
//! | [`origin`] | the first bad value of an iteration |
//!
//! `docs/debugging.md` specifies the stored files.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]
#![allow(missing_docs, reason = "only firebox's own crates use it")]

pub mod compare;
pub mod entry;
pub mod file;
pub mod origin;
pub mod replay;
pub mod setup;

mod numbers;

pub use numbers::{Hash, Number};
