//! The loader, alone and under an engine.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the tests' helpers may panic too")]

mod engine;
mod failures;
mod order;
mod shards;
mod support;
mod workers;
