//! Streams, alone and under an engine.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the tests' helpers may panic too")]

mod cache;
mod changes;
mod engine;
mod failures;
mod order;
mod property;
mod spelling;
mod stages;
mod stored;
mod support;
