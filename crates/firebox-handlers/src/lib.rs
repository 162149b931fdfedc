//! The stock attachments: thin glue between an engine and the rest of firebox.

mod checkpoint;
mod dump;
mod log;
mod measure;
mod optimize;
mod profile;
mod supervised;
mod validate;

pub use optimize::{Optimize, trainer};
pub use profile::Profile;
pub use supervised::{Supervised, supervised_evaluator, supervised_trainer};
pub use validate::{VALIDATION_COMPLETED, VALIDATION_STARTED, Validate};
#[allow(unused_imports, unreachable_pub)]
pub use {checkpoint::*, dump::*, log::*, measure::*};

/// Finds a learner in the user's state.
type Locate<U, M> = fn(&mut U) -> &mut firebox_learner::Learner<M>;
