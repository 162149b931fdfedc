//! The engine against recorded cases, and what it tells `tracing`.

mod cases;
mod diagnostics;
