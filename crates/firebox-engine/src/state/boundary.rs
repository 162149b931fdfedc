use serde::{Deserialize, Serialize};

/// A point with no work half done, where a snapshot can be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Boundary {
    /// Between epochs.
    #[default]
    Epoch,
    /// After an iteration; the epoch's closing event is still owed.
    Iteration,
}
