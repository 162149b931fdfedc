//! `firebox::kernels` against Burn's own layers.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod attention;
mod dropout;
mod fallbacks;
mod layers;
mod machines;
mod recompute;
mod support;
mod training;
mod windows;
