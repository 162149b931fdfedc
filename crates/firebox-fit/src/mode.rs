use serde::{Deserialize, Serialize};

/// What a [`Fit`](crate::Fit) does. In a configuration it is written `train`, `trial` or `overfit`.
///
/// The last two work in a temporary folder, so they leave nothing behind and resume nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FitMode {
    /// The run itself.
    #[default]
    Train,
    /// Takes a few batches through training, validation and a save, to find mistakes at once.
    Trial,
    /// Trains on the first batch alone up to the limit, and does not validate. A sound model's loss
    /// then falls to nearly 0.
    Overfit,
}
