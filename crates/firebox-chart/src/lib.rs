//! Charts as SVG, for the comparator, the rate finder and the report. It is no part of firebox's public API.
//!
//! A [`Chart`] has two [`Axis`]es, and takes lines and marks in their units. Colours come from [`STYLE`]
//! and from the classes that the caller gives.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod axis;
mod chart;
mod text;

pub use axis::Axis;
pub use chart::{Chart, Mark, STYLE};
pub use text::{Escaped, short};
