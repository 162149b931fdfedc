use serde::{Deserialize, Serialize};

/// Why `run` returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It reached its limit.
    Finished,
    /// The step or a handler ended it.
    Terminated,
    /// It is paused, and the next `run` goes on from there.
    Interrupted,
    /// An error outside an epoch ended it, and a handler dropped that error.
    Recovered,
}
