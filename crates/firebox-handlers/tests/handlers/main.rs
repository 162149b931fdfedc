//! The stock attachments on an engine.

#![allow(clippy::unwrap_used, clippy::panic)]

mod dump;
mod early_stopping;
mod log;
mod profile;
mod progress;
mod support;
mod validate;
