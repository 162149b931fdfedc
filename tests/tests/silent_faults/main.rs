//! Programs that could give a wrong number, or do less than they were asked, without a word.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(unix)]
mod stuck;
mod undone;
mod validation;
mod weights;

#[path = "../support/numbers.rs"]
mod numbers;
