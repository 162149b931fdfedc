//! Finds the first tensor at which two runs diverge.
//!
//! A [`Dumper`] writes a run's tensors to a folder. A [`Comparator`] takes two [`Side`]s, which
//! are such folders, PyTorch's, SGLang's or NumPy's files, or tensors in memory, and judges each
//! pair by its [`Rules`]. The [`Report`] names the first that went wrong.
//!
//! ```
//! use firebox_core::Host;
//! use firebox_dump::{Comparator, DumpConfig, Dumper, Hint, Side};
//!
//! # let root = tempfile::tempdir()?;
//! let (good, bad) = (root.path().join("good"), root.path().join("bad"));
//! for (dir, scale) in [(&good, 1.0f32), (&bad, 2.0)] {
//!     let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir))?;
//!     dumper.dump("input", vec![1.0f32, -3.0])?;
//!     dumper.dump("scores", vec![scale, -3.0 * scale])?;
//! }
//!
//! let report = Comparator::new().compare(&Side::open(good)?, &Side::open(bad)?)?;
//! let first = report.first_divergence().expect("the scales differ");
//! assert_eq!((&*first.name, &first.hint), ("scores", &Some(Hint::Factor(2.0))));
//! # Ok::<(), firebox_core::Error>(())
//! ```
//!
//! In a test, [`assert_close`] compares two live tensors.

// These macros panic if their stream is closed or full.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod blocks;
mod compare;
mod difference;
mod dumper;
mod einops;
mod entry;
mod extent;
mod label;
mod limits;
mod read;
mod report;
mod rules;
mod safetensors;
mod shape;
mod side;
mod statistics;
mod steps;
mod suggest;
mod view;

pub use compare::{Comparator, assert_close};
pub use difference::{Difference, rel_diff};
pub use dumper::{DumpConfig, Dumper};
pub use einops::{einops_dim_index, split_einops_pattern};
pub use report::{Comparison, Hint, Operand, Reason, Report, Status, Unpaired, Verdict};
pub use rules::Rules;
pub use shape::{argmax_coord, smaller_dtype, unify_shape};
pub use side::{Side, load_object, load_tensor};
pub use statistics::Statistics;
pub use suggest::suggest_rules;

/// What the other crates of firebox need of this one. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::dumper::internal::{attach, replay_dumper};
    pub use crate::side::late_tensors;
}
