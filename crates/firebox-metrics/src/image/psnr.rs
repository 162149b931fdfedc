use firebox_core::{Backend, Distance, Result, Value};
use serde::{Deserialize, Serialize};

use crate::builtin::builtin;
use crate::check::{self, IMAGES};
use crate::totals::sums::SampleMean;
use crate::{Input, shrink};

/// The mean of each image's peak signal-to-noise ratio, in decibels, for `(predictions, targets)`
/// of shape `[N, C, H, W]`. One identical pair makes it infinite.
#[derive(Clone, Debug)]
pub struct Psnr {
    settings: Peak,
    totals: SampleMean,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Peak {
    data_range: f64,
}

impl Psnr {
    /// For pixels that span `data_range`, such as 1 or 255.
    pub fn new(data_range: f64) -> Self {
        Self { settings: Peak { data_range }, totals: SampleMean::default() }
    }
}

builtin!(Psnr, "psnr", {
    fn validate(&self) -> Result<()> {
        check::positive("data_range", self.settings.data_range)
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        check::dimensions(&batch, IMAGES)?;
        shrink::row_distances(backend, batch, Distance::Squared)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let (pixels, errors) = shrink::finish_row_distances(batch, Distance::Squared)?;
        let peak = self.settings.data_range * self.settings.data_range * pixels as f64;
        self.totals.extend(errors.into_iter().map(|error| 10.0 * (peak / error).log10()));
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.mean()?.into())
    }
});
