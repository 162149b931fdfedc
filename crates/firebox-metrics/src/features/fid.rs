use firebox_core::{Result, Tensor};
use serde::{Deserialize, Serialize};

use super::matrix_root::trace_of_root;
use crate::builtin::{Settings, metric};
use crate::error::require;
use crate::linalg::squared_distance;
use crate::readers::RowPairs;
use crate::rows::Rows;
use crate::totals::moments::Scatter;
use crate::totals::{Update, merge_fields, require_samples};
use crate::{Input, check};

/// Each of the two matrices then takes 512 MiB.
const MAX_FEATURES: usize = 8192;

metric! {
    /// The Fréchet distance between Gaussians fitted to the features of generated and of real
    /// samples, both `[N, D]`. It is undefined for a single sample.
    ///
    /// With the features of an Inception network, which firebox does not ship, this is the FID. It
    /// keeps two `D × D` matrices, which may be singular, and a value takes time in proportion to `D³`.
    ///
    /// ```
    /// use firebox_core::{Host, HostTensor};
    /// use firebox_metrics::{Fid, Meter};
    ///
    /// let generated = HostTensor::new([2, 1], vec![0.0, 2.0])?;
    /// let real = HostTensor::new([2, 1], vec![3.0, 5.0])?;
    /// let mut fid = Meter::new(Host::new(), Fid::new(1))?;
    /// fid.update((generated, real))?;
    /// assert_eq!(format!("{:.3}", fid.compute()?), "9.000");
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    Fid, "fid",
    settings: Width,
    input: RowPairs,
    terms: |sides| sides,
    totals: Gaussians,
    value: |gaussians| gaussians.distance(),
}

impl Fid {
    /// For samples of `features` features, at most 8192.
    pub fn new(features: usize) -> Self {
        Self::with(Width { features })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Width {
    features: usize,
}

impl Settings for Width {
    fn validate(&self) -> Result<()> {
        check::count("features", self.features, MAX_FEATURES)
    }

    fn check<T: Tensor>(&self, batch: &Input<T>) -> Result<()> {
        let (features, shape) = (self.features, batch.shape(0)?);
        require!(shape[1] == features, ShapeMismatch, "expected [N, {features}], found {shape:?}");
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Gaussians {
    generated: Scatter,
    real: Scatter,
}

merge_fields!(Gaussians { generated, real });

impl Update<[Rows; 2]> for Gaussians {
    fn update(&mut self, [generated, real]: [Rows; 2]) -> Result<()> {
        self.generated.add(generated)?;
        self.real.add(real)
    }
}

impl Gaussians {
    fn distance(&self) -> Result<f64> {
        let Self { generated, real } = self;
        let (count, width) = (real.centre.count, real.centre.mean.len());
        require_samples(count > 0 && generated.centre.mean.len() == width)?;
        require!(count > 1, Undefined, "one sample has no covariance");
        let trace = |side: &Scatter| side.products.iter().step_by(width + 1).sum::<f64>();
        let traces = trace(generated) + trace(real);
        require!(traces.is_finite(), Undefined, "the variance of the features overflows");
        let spreads = traces - 2.0 * trace_of_root(&generated.products, &real.products, width);
        let means = squared_distance(&generated.centre.mean, &real.centre.mean);
        Ok((means + spreads / (count - 1) as f64).max(0.0))
    }
}
