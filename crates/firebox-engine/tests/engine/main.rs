//! What the recorded cases in `tests/cases/engine` cannot show.

#![allow(clippy::unwrap_used, reason = "the tests' helpers may panic too")]

mod allocation;
mod attachments;
mod beginnings;
mod data;
mod errors;
mod handlers;
mod randomness;
mod ranks;
mod release;
mod snapshots;
mod state;
mod stopping;
mod support;
