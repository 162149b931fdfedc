//! The stock attachments on an engine.

#![allow(clippy::unwrap_used, clippy::panic)]

mod profile;
