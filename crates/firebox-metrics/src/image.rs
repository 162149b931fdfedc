use firebox_core::{Backend, Distance, Result, Tensor, Value};
use serde::{Deserialize, Serialize};

use crate::builtin::builtin;
use crate::error::require;
use crate::regression::{dot, row_distances};
use crate::totals::SampleMean;
use crate::{Input, check, shrink};

const IMAGES: [&str; 4] = ["N", "C", "H", "W"];
const MAX_KERNEL_SIZE: usize = 1023;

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
        let (pixels, errors) = row_distances(batch, Distance::Squared)?;
        let peak = self.settings.data_range * self.settings.data_range * pixels as f64;
        self.totals.extend(errors.into_iter().map(|error| 10.0 * (peak / error).log10()));
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.value()?.into())
    }
});

/// The mean structural similarity of `(predictions, targets)` of shape `[N, C, H, W]`.
///
/// Each channel is filtered with a Gaussian window. Borders are reflected and not cropped, so both
/// sides of an image must be longer than half the window. The images are read from the device.
#[derive(Clone, Debug)]
pub struct Ssim {
    settings: Window,
    totals: SampleMean,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Window {
    data_range: f64,
    kernel_size: usize,
    sigma: f64,
    k1: f64,
    k2: f64,
}

impl Ssim {
    /// For pixels that span `data_range`, such as 1 or 255.
    pub fn new(data_range: f64) -> Self {
        let settings = Window { data_range, kernel_size: 11, sigma: 1.5, k1: 0.01, k2: 0.03 };
        Self { settings, totals: SampleMean::default() }
    }

    /// The window's side, odd and at most 1023, and its deviation. The defaults are 11 and 1.5.
    #[must_use]
    pub fn window(mut self, kernel_size: usize, sigma: f64) -> Self {
        (self.settings.kernel_size, self.settings.sigma) = (kernel_size, sigma);
        self
    }

    /// The shares of the range that steady the two quotients. The defaults are 0.01 and 0.03.
    #[must_use]
    pub fn constants(mut self, k1: f64, k2: f64) -> Self {
        (self.settings.k1, self.settings.k2) = (k1, k2);
        self
    }
}

builtin!(Ssim, "ssim", {
    fn validate(&self) -> Result<()> {
        let Window { data_range, kernel_size, sigma, k1, k2 } = self.settings;
        check::count("kernel_size", kernel_size, MAX_KERNEL_SIZE)?;
        require!(
            kernel_size % 2 == 1,
            InvalidParam,
            "`kernel_size` must be odd, not {kernel_size}"
        );
        [("data_range", data_range), ("sigma", sigma), ("k1", k1), ("k2", k2)]
            .into_iter()
            .try_for_each(|(name, value)| check::positive(name, value))
    }

    fn reduce<B: Backend>(&self, _: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        self.settings.images(&batch)?;
        Ok(batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.validate()?;
        let [_, channels, height, width] = self.settings.images(batch)?;
        let (predictions, targets) = check::finite_pair(batch)?;
        let (area, weights) = (height * width, self.settings.weights());
        let planes = predictions.chunks(area).zip(targets.chunks(area));
        let means: Vec<_> =
            planes.map(|(x, y)| self.settings.similarity(x, y, width, &weights)).collect();
        let images = means.chunks(channels.max(1));
        self.totals.extend(images.map(|image| image.iter().sum::<f64>() / channels as f64));
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.value()?.into())
    }
});

impl Window {
    fn images<T: Tensor>(&self, batch: &Input<T>) -> Result<[usize; 4]> {
        let shape @ [.., height, width] = check::dimensions(batch, IMAGES)?;
        require!(
            height.min(width) > self.kernel_size / 2,
            ShapeMismatch,
            "images of shape {shape:?} are too small for a window of {}",
            self.kernel_size
        );
        Ok(shape)
    }

    fn weights(&self) -> Vec<f64> {
        let bell = |index: usize| {
            let offset = index.abs_diff(self.kernel_size / 2) as f64 / self.sigma;
            (-offset * offset / 2.0).exp()
        };
        let total: f64 = (0..self.kernel_size).map(bell).sum();
        (0..self.kernel_size).map(|index| bell(index) / total).collect()
    }

    /// The mean of the similarity map of one channel.
    fn similarity(&self, x: &[f64], y: &[f64], width: usize, weights: &[f64]) -> f64 {
        let local_mean = |term: fn(f64, f64) -> f64| {
            let terms: Vec<_> = x.iter().zip(y).map(|(&x, &y)| term(x, y)).collect();
            blur(&terms, width, weights)
        };
        let (means_x, means_y) = (local_mean(|x, _| x), local_mean(|_, y| y));
        let (squares, products) = (local_mean(|x, y| x * x + y * y), local_mean(|x, y| x * y));
        let [c1, c2] = [self.k1, self.k2].map(|k| (k * self.data_range) * (k * self.data_range));
        let at = |pixel: usize| {
            let (x, y) = (means_x[pixel], means_y[pixel]);
            let (product, square) = (x * y, x * x + y * y);
            let luminance = (2.0 * product + c1) / (square + c1);
            luminance * (2.0 * (products[pixel] - product) + c2) / (squares[pixel] - square + c2)
        };
        (0..x.len()).map(at).sum::<f64>() / x.len() as f64
    }
}

/// Filters down the columns and then along the rows.
fn blur(plane: &[f64], width: usize, weights: &[f64]) -> Vec<f64> {
    let (height, radius) = (plane.len() / width, weights.len() / 2);
    // From a position in the padded line to one in the line; the edge is not repeated.
    let reflect = |padded: usize, len: usize| len - 1 - (len - 1).abs_diff(padded.abs_diff(radius));
    let mut blurred = Vec::with_capacity(plane.len());
    let (mut line, mut padded) = (vec![0.0; width], Vec::new());
    for row in 0..height {
        line.fill(0.0);
        for (offset, weight) in weights.iter().enumerate() {
            let source = &plane[reflect(row + offset, height) * width..][..width];
            line.iter_mut().zip(source).for_each(|(sum, value)| *sum += weight * value);
        }
        padded.clear();
        padded.extend((0..width + 2 * radius).map(|column| line[reflect(column, width)]));
        blurred.extend(padded.windows(weights.len()).map(|window| dot(window, weights)));
    }
    blurred
}
