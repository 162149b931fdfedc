//! The engine against recorded cases, and what it tells `tracing`.

#![allow(clippy::unwrap_used, reason = "the tests' helpers may panic too")]

mod cases;
mod diagnostics;
