//! Metrics of the distributions that logits stand for.

mod divergence;
mod entropy;
mod logits;

pub use self::divergence::{JsDivergence, KlDivergence};
pub use self::entropy::{Entropy, InceptionScore, MutualInformation};
