use firebox_core::{Result, Tensor};
use serde::{Deserialize, Serialize};

use super::window::{Planes, Window};
use crate::Input;
use crate::builtin::{Settings, metric};
use crate::check::{self, IMAGES};
use crate::error::require;
use crate::readers::Reader;
use crate::totals::sums::SampleMean;

/// No image has a side that could be halved more often.
const MAX_SCALES: usize = 32;

metric! {
    /// The mean structural similarity of `(predictions, targets)` of shape `[N, C, H, W]`.
    ///
    /// Each channel is filtered with a Gaussian window. Borders are reflected and not cropped, so both
    /// sides of an image must be longer than half the window. The images are read from the device.
    Ssim, "ssim",
    settings: Window,
    input: Images,
    terms: |images, window| images.each().map(|image| over(&image, |one| window.similarity(one))),
    totals: SampleMean,
    value: |similarities| similarities.mean(),
}

impl Ssim {
    /// For pixels that span `data_range`, such as 1 or 255.
    pub fn new(data_range: f64) -> Self {
        Self::with(Window::new(data_range))
    }
}

impl Settings for Window {
    fn validate(&self) -> Result<()> {
        Window::validate(self)
    }

    fn check<T: Tensor>(&self, batch: &Input<T>) -> Result<()> {
        let shape @ [.., height, width] = check::dimensions(batch, IMAGES)?;
        require!(
            height.min(width) > self.kernel_size / 2,
            ShapeMismatch,
            "images of shape {shape:?} are too small for a window of {}",
            self.kernel_size
        );
        Ok(())
    }
}

metric! {
    /// The mean multi-scale structural similarity of `(predictions, targets)` of shape `[N, C, H, W]`.
    ///
    /// Each scale halves the one before. The last gives the image's [`Ssim`], and every other the
    /// contrast and structure where the window fits inside. An image scores the product of these
    /// factors, each at least 0 and raised to its scale's exponent.
    ///
    /// The window must fit the last scale, so by default both sides need 176 pixels. The images are
    /// read from the device.
    MsSsim, "ms_ssim",
    settings: Scales,
    input: Images,
    terms: |images, scales| images.each().map(|image| scales.similarity(image)),
    totals: SampleMean,
    value: |similarities| similarities.mean(),
}

impl MsSsim {
    /// For pixels that span `data_range`, with the five scales of Wang, Simoncelli and Bovik.
    pub fn new(data_range: f64) -> Self {
        let betas = vec![0.0448, 0.2856, 0.3001, 0.2363, 0.1333];
        Self::with(Scales { window: Window::new(data_range), betas })
    }

    /// An exponent for each scale, finest first. They are not normalised.
    #[must_use]
    pub fn betas(mut self, betas: impl Into<Vec<f64>>) -> Self {
        self.settings.betas = betas.into();
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Scales {
    window: Window,
    betas: Vec<f64>,
}

impl Settings for Scales {
    fn validate(&self) -> Result<()> {
        let betas = &self.betas;
        require!(
            (1..=MAX_SCALES).contains(&betas.len())
                && betas.iter().all(|beta| (0.0..f64::INFINITY).contains(beta)),
            InvalidParam,
            "`betas` must be 1 to {MAX_SCALES} finite numbers from 0 up, not {betas:?}"
        );
        self.window.validate()
    }

    fn check<T: Tensor>(&self, batch: &Input<T>) -> Result<()> {
        let shape @ [.., height, width] = check::dimensions(batch, IMAGES)?;
        let (scales, size) = (self.betas.len(), self.window.kernel_size);
        let least = (1..scales).fold(size, |side, _| side.saturating_mul(2));
        require!(
            height.min(width) >= least,
            ShapeMismatch,
            "images of shape {shape:?} are too small: {scales} scales and a window of {size} need \
             sides of {least}"
        );
        Ok(())
    }
}

impl Scales {
    fn similarity(&self, mut image: Vec<Planes>) -> f64 {
        let Some((&last, finer)) = self.betas.split_last() else { return 1.0 };
        let mut product = 1.0;
        for &beta in finer {
            product *= over(&image, |one| self.window.contrast(one)).max(0.0).powf(beta);
            image = image.iter().map(Planes::halved).collect();
        }
        product * over(&image, |one| self.window.similarity(one)).max(0.0).powf(last)
    }
}

macro_rules! with_window {
    ($type:ty, $($window:ident).+) => {
        impl $type {
            /// The window's side, odd and at most 1023, and its deviation. The defaults are 11 and 1.5.
            #[must_use]
            pub fn window(mut self, kernel_size: usize, sigma: f64) -> Self {
                (self.$($window).+.kernel_size, self.$($window).+.sigma) = (kernel_size, sigma);
                self
            }

            /// The constants, as shares of the range, that keep the two denominators from 0. The
            /// defaults are 0.01 and 0.03.
            #[must_use]
            pub fn constants(mut self, k1: f64, k2: f64) -> Self {
                (self.$($window).+.k1, self.$($window).+.k2) = (k1, k2);
                self
            }
        }
    };
}

with_window!(Ssim, settings);
with_window!(MsSsim, settings.window);

/// The mean over the channels of an image.
fn over(channels: &[Planes], score: impl Fn(&Planes) -> f64) -> f64 {
    channels.iter().map(score).sum::<f64>() / channels.len() as f64
}

struct Images {
    sides: [Vec<f64>; 2],
    shape: [usize; 4],
}

impl Reader for Images {
    type Read = Self;

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        check::dimensions(batch, IMAGES).map(drop)
    }

    fn read(batch: &Input) -> Result<Self> {
        Ok(Self {
            sides: check::finite_pair(batch)?.into(),
            shape: check::dimensions(batch, IMAGES)?,
        })
    }
}

impl Images {
    /// The channels of each image that has any.
    fn each(&self) -> impl Iterator<Item = Vec<Planes>> {
        let [images, channels, height, width] = self.shape;
        let plane = move |index: usize| {
            let of_side =
                |side: &Vec<f64>| side[index * height * width..][..height * width].to_vec();
            Planes { sides: self.sides.each_ref().map(of_side), width }
        };
        let images = if channels == 0 { 0 } else { images };
        (0..images)
            .map(move |image| (image * channels..(image + 1) * channels).map(plane).collect())
    }
}
