//! Samplers and tables in whole runs, with checkpoints and ranks.
#![allow(clippy::unwrap_used, clippy::panic)]

#[cfg(any(feature = "burn", feature = "burn021"))]
mod on_burn;
mod resuming;
mod warnings;
