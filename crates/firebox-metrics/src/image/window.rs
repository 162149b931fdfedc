//! The local statistics under a Gaussian window, which both kinds of structural similarity use.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use crate::check;
use crate::error::require;
use crate::linalg::dot;

const MAX_KERNEL_SIZE: usize = 1023;

/// The same channel of a prediction and of its target.
pub(super) struct Planes {
    pub(super) sides: [Vec<f64>; 2],
    pub(super) width: usize,
}

impl Planes {
    /// The means of blocks of 2 × 2. An odd last row or column is dropped.
    pub(super) fn halved(&self) -> Self {
        let halve = |plane: &Vec<f64>| {
            let mut halved = Vec::with_capacity(plane.len() / 4);
            for rows in plane.chunks_exact(2 * self.width) {
                let (upper, lower) = rows.split_at(self.width);
                let blocks = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
                halved.extend(blocks.map(|([a, b], [c, d])| (a + b + c + d) / 4.0));
            }
            halved
        };
        Self { sides: self.sides.each_ref().map(halve), width: self.width / 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Window {
    data_range: f64,
    pub(super) kernel_size: usize,
    pub(super) sigma: f64,
    pub(super) k1: f64,
    pub(super) k2: f64,
}

impl Window {
    pub(super) fn new(data_range: f64) -> Self {
        Self { data_range, kernel_size: 11, sigma: 1.5, k1: 0.01, k2: 0.03 }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Self { data_range, kernel_size, sigma, k1, k2 } = *self;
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

    /// The mean of the similarity map, with reflected borders.
    pub(super) fn similarity(&self, planes: &Planes) -> f64 {
        let (at, area) = (self.factors(planes), planes.sides[0].len());
        (0..area).map(at).map(|[luminance, contrast]| luminance * contrast).sum::<f64>()
            / area as f64
    }

    /// The mean of the factor of contrast and structure, where the window fits inside the image.
    pub(super) fn contrast(&self, planes: &Planes) -> f64 {
        let (at, radius, width) = (self.factors(planes), self.kernel_size / 2, planes.width);
        let (rows, columns) =
            (radius..planes.sides[0].len() / width - radius, radius..width - radius);
        let area = rows.len() * columns.len();
        let inside = rows.flat_map(|row| columns.clone().map(move |column| row * width + column));
        inside.map(|pixel| at(pixel)[1]).sum::<f64>() / area as f64
    }

    /// For a pixel, the factor of luminance and that of contrast and structure.
    fn factors(&self, planes: &Planes) -> impl Fn(usize) -> [f64; 2] {
        let ([x, y], weights) = (&planes.sides, self.weights());
        let local_mean = |term: fn(f64, f64) -> f64| {
            let terms: Vec<_> = x.iter().zip(y).map(|(&x, &y)| term(x, y)).collect();
            blur(&terms, planes.width, &weights)
        };
        let (means_x, means_y) = (local_mean(|x, _| x), local_mean(|_, y| y));
        let (squares, products) = (local_mean(|x, y| x * x + y * y), local_mean(|x, y| x * y));
        let [c1, c2] = [self.k1, self.k2].map(|k| (k * self.data_range) * (k * self.data_range));
        move |pixel| {
            let (x, y) = (means_x[pixel], means_y[pixel]);
            let (product, square) = (x * y, x * x + y * y);
            let luminance = (2.0 * product + c1) / (square + c1);
            [luminance, (2.0 * (products[pixel] - product) + c2) / (squares[pixel] - square + c2)]
        }
    }

    fn weights(&self) -> Vec<f64> {
        let bell = |index: usize| {
            let offset = index.abs_diff(self.kernel_size / 2) as f64 / self.sigma;
            (-offset * offset / 2.0).exp()
        };
        let total: f64 = (0..self.kernel_size).map(bell).sum();
        (0..self.kernel_size).map(|index| bell(index) / total).collect()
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
