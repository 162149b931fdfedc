//! The stock attachments on an engine.

#![allow(clippy::unwrap_used, clippy::panic)]

mod dump;
mod early_stopping;
mod epoch_outputs;
mod journal;
mod log;
mod measure;
mod plateau;
mod profile;
mod progress;
mod rate_finder;
mod scheduled;
mod stop_on_nan;
mod support;
mod time;
mod training;
mod updates;
mod validate;
