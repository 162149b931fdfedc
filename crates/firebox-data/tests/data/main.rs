//! The loader, alone and under an engine.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the tests' helpers may panic too")]

mod engine;
mod failures;
mod labels;
mod order;
mod samplers;
mod shards;
mod splits;
mod support;
mod tables;
mod workers;
