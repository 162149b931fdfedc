//! `Fit` on a line, and its configuration.

#![allow(clippy::unwrap_used, clippy::panic, reason = "these are tests")]

mod config;
mod fitting;

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: firebox_core::Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}
