//! The stock attachments on an engine.

#![allow(clippy::unwrap_used, clippy::panic)]

mod early_stopping;
mod profile;
mod progress;
mod support;
mod validate;
