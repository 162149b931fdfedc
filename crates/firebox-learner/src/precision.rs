//! Mixed precision, and the scale that keeps small gradients from vanishing in `f16`.

use std::fmt;

use firebox_core::DType;
use serde::{Deserialize, Serialize};

const FIRST_SCALE: f64 = 65_536.0;
const LARGEST_SCALE: f64 = (1 << 24) as f64;
/// The scale doubles after this many good updates in a row.
const GROWTH_INTERVAL: u64 = 2000;

/// The type in which the forward and backward passes compute. In a configuration it is written `f32`,
/// `bf16` or `f16`.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_learner::{Learner, MixedPrecision};
///
/// let model = LineModel::new(Host::new(), 0.0, 0.0);
/// let mut learner = Learner::new(model, 0.1).mixed_precision(MixedPrecision::F16)?;
/// learner.optimize(learner.module().loss(&[(1.0, f64::INFINITY)]))?;
/// assert_eq!((learner.skipped_updates(), learner.loss_scale()), (Some(1), Some(32_768.0)));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MixedPrecision {
    /// The type of the weights.
    #[default]
    #[serde(rename = "f32")]
    Off,
    /// `bf16`, which has the range of `f32`.
    Bf16,
    /// `f16`, with a loss scale that follows the gradients. An update that overflows is skipped.
    F16,
}

impl MixedPrecision {
    pub(crate) fn dtype(self) -> Option<DType> {
        match self {
            Self::Off => None,
            Self::Bf16 => Some(DType::BF16),
            Self::F16 => Some(DType::F16),
        }
    }
}

impl fmt::Display for MixedPrecision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().unwrap_or(DType::F32).fmt(f)
    }
}

/// Always a power of two, so that scaling and unscaling round nothing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LossScale {
    pub(crate) value: f64,
    good_updates: u64,
}

impl LossScale {
    pub(crate) fn new() -> Self {
        Self { value: FIRST_SCALE, good_updates: 0 }
    }

    pub(crate) fn note_update(&mut self, is_finite: bool) {
        self.good_updates += 1;
        if !is_finite {
            *self = Self { value: (self.value / 2.0).max(1.0), good_updates: 0 };
        } else if self.good_updates >= GROWTH_INTERVAL {
            *self = Self { value: (self.value * 2.0).min(LARGEST_SCALE), good_updates: 0 };
        }
    }
}
