//! What a checkpoint must hold or notice, and what `Ok` must mean.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod data;
mod endings;
mod exports;
mod folders;
mod roles;
mod scores;
mod sources;
mod support;

#[path = "../support/numbers.rs"]
mod numbers;
