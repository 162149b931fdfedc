//! Checkpoints of whole runs on the `Host` backend.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod child;
mod counter;
mod disk;
mod ending;
#[path = "../../../crates/firebox-loggers/tests/loggers/event_files.rs"]
mod event_files;
mod every_point;
mod fixture;
mod job;
mod keeping;
mod moving;
mod ranks;
mod records;
mod refusals;
mod signals;
mod starting_again;
mod support;
