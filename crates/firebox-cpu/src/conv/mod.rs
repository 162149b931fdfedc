//! Convolution of `[batch, channels, height, width]`, as products with the [unfolded](Windows) input.
//!
//! A *unit* is one group of one image: its planes of the output depend on its planes of the input
//! alone. Those are unfolded a few at a time, so that a product has about `DEPTH` terms.

mod depthwise;

use std::ops::Range;

use crate::machine::output::in_tasks;
use crate::machine::scratch::{Scratch, pitch};
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::blocks;
use crate::product::{Bias, DEPTH, multiply, multiply_with, rows_over};
use crate::windows::Band;
use crate::{Matrix, Windows};

/// Into how many tasks the weights' gradient is divided, if the batch allows. It must not depend on the
/// number of threads, since their results are summed.
const WEIGHT_TASKS: usize = 16;

/// The shape of a convolution. Its weights are `[groups * filters, channels, taps]`.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    /// How many images there are.
    pub batch: usize,
    /// How many independent sets of channels there are.
    pub groups: usize,
    /// The input's channels in one group.
    pub channels: usize,
    /// The output's channels in one group.
    pub filters: usize,
    /// The windows over one channel.
    pub windows: Windows,
}

impl Conv {
    /// The output.
    pub fn forward(self, x: &[f32], weights: &[f32], bias: Option<&[f32]>) -> Vec<f32> {
        if self.is_depthwise() {
            return depthwise::forward(self.windows, x, weights, bias);
        }
        let (area, bands) = (self.windows.output_area(), self.windows.bands());
        let len = self.units() * self.filters * area;
        in_tasks(len, self.planes_per_task(self.filters, area) * area, |start, mut y| {
            let mut scratch = self.scratch(&bands);
            for (unit, filters) in by_unit(start / area, y.len() / area, self.filters) {
                let first = unit % self.groups * self.filters + filters.start;
                let mut y = Vec::from_iter(y.take(filters.len() * area).chunks(area));
                let weights = self.weights_of(unit, weights).rows(filters);
                for band in &bands {
                    let mut y = Vec::from_iter(y.iter_mut().map(|y| y.take(band.positions.len())));
                    let mut bias = bias.map(|bias| Bias::ByRow(&bias[first..]));
                    for channels in blocks(self.channels, self.channels_at_once()) {
                        let weights = weights.columns(self.taps_of(&channels));
                        let x = self.unfolded(x, unit, channels, band, &mut scratch);
                        multiply_with(&mut y, weights, x, bias.take().unwrap_or(Bias::None));
                    }
                }
            }
        })
    }

    /// The gradient of the input.
    pub fn input_gradient(self, weights: &[f32], dy: &[f32]) -> Vec<f32> {
        if self.is_depthwise() {
            return depthwise::input_gradient(self.windows, weights, dy);
        }
        let (area, bands) = (self.windows.input_area(), self.windows.bands());
        let len = self.units() * self.channels * area;
        in_tasks(len, self.planes_per_task(self.channels, area) * area, |start, mut dx| {
            let mut scratch = self.scratch(&bands);
            for (unit, channels) in by_unit(start / area, dx.len() / area, self.channels) {
                for block in blocks(channels.len(), self.channels_at_once()) {
                    let dx = dx.take(block.len() * area).filled(0.0);
                    let taps =
                        self.taps_of(&(channels.start + block.start..channels.start + block.end));
                    let weights = self.weights_of(unit, weights).columns(taps).t();
                    for band in &bands {
                        let dy = self.outputs_of(unit, dy, band);
                        multiply(
                            &mut rows_over(&mut scratch, [weights.rows, dy.columns], band.pitch),
                            weights,
                            dy,
                        );
                        band.fold(&scratch, block.len(), dx);
                    }
                }
            }
        })
    }

    /// The gradient of the weights.
    pub fn weight_gradient(self, x: &[f32], dy: &[f32]) -> Vec<f32> {
        if self.is_depthwise() {
            return depthwise::weight_gradient(self.windows, self.groups, x, dy);
        }
        let bands = self.windows.bands();
        let channels = Vec::from_iter(blocks(self.channels, self.channels_at_once()));
        let pieces = self.groups * channels.len();
        let images =
            Vec::from_iter(blocks(self.batch, self.batch.div_ceil(WEIGHT_TASKS.div_ceil(pieces))));
        let partial = threads::map(0..pieces * images.len(), |task| {
            let (piece, images) = (task / images.len(), images[task % images.len()].clone());
            let (group, channels) = (piece / channels.len(), &channels[piece % channels.len()]);
            let units = images.map(|image| image * self.groups + group);
            self.partial_gradient(x, dy, units, channels, &bands)
        });

        let width = self.channels * self.windows.taps();
        in_tasks(self.groups * self.filters * width, rows_per_task(width) * width, |start, all| {
            for (row, mut gradient) in (start / width..).zip(all.chunks(width)) {
                let (group, filter) = (row / self.filters, row % self.filters);
                let pieces = partial.chunks_exact(images.len()).skip(group * channels.len());
                for (channels, partial) in channels.iter().zip(pieces) {
                    let sums = gradient.take(self.taps_of(channels).len()).filled(0.0);
                    for partial in partial {
                        let row = &partial[filter * pitch(sums.len())..];
                        sums.iter_mut().zip(row).for_each(|(sum, term)| *sum += term);
                    }
                }
            }
        })
    }

    /// What `units` give to the weights of `channels`, in a row for each filter.
    fn partial_gradient(
        self,
        x: &[f32],
        dy: &[f32],
        units: impl Iterator<Item = usize>,
        channels: &Range<usize>,
        bands: &[Band],
    ) -> Vec<f32> {
        // The transposed gradient is computed, since that product rearranges the smaller operand.
        let shape @ [taps, filters] = [self.taps_of(channels).len(), self.filters];
        let (mut scratch, mut sums) = (self.scratch(bands), Scratch::new(taps * pitch(filters)));
        let mut rows = rows_over(&mut sums, shape, pitch(filters));
        for unit in units {
            for band in bands {
                let x = self.unfolded(x, unit, channels.clone(), band, &mut scratch);
                let dy = self.outputs_of(unit, dy, band);
                multiply(&mut rows, x, dy.t());
            }
        }
        drop(rows);
        let mut gradient = vec![0.0; filters * pitch(taps)];
        Matrix::with_pitch(&sums, shape, pitch(filters)).t().copy_to(&mut gradient, pitch(taps));
        gradient
    }

    fn is_depthwise(self) -> bool {
        self.channels == 1 && self.filters == 1
    }

    fn units(self) -> usize {
        self.batch * self.groups
    }

    fn channels_at_once(self) -> usize {
        let most = (DEPTH / self.windows.taps()).max(1);
        self.channels.div_ceil(self.channels.div_ceil(most))
    }

    fn taps_of(self, channels: &Range<usize>) -> Range<usize> {
        channels.start * self.windows.taps()..channels.end * self.windows.taps()
    }

    /// Whole units, unless there are too few of them for the threads.
    fn planes_per_task(self, in_unit: usize, area: usize) -> usize {
        match threads::count() / self.units() {
            ..=1 => rows_per_task(in_unit * area * self.windows.taps()) * in_unit,
            pieces => in_unit.div_ceil(pieces).max(8),
        }
    }

    fn scratch(self, bands: &[Band]) -> Scratch {
        Scratch::new(self.channels_at_once() * bands[0].rows_len())
    }

    fn weights_of(self, unit: usize, weights: &[f32]) -> Matrix<'_> {
        let first = unit % self.groups * self.filters;
        Matrix::new(weights, self.channels * self.windows.taps()).rows(first..first + self.filters)
    }

    fn outputs_of<'a>(self, unit: usize, y: &'a [f32], band: &Band) -> Matrix<'a> {
        let planes = Matrix::new(y, self.windows.output_area());
        planes.rows(unit * self.filters..(unit + 1) * self.filters).columns(band.positions.clone())
    }

    /// A row for each tap of `channels`, with a column for each position of `band`.
    fn unfolded<'a>(
        self,
        x: &'a [f32],
        unit: usize,
        channels: Range<usize>,
        band: &Band,
        scratch: &'a mut [f32],
    ) -> Matrix<'a> {
        let area = self.windows.input_area();
        let planes = &x[(unit * self.channels + channels.start) * area..];
        let shape = [self.taps_of(&channels).len(), band.positions.len()];
        if self.windows.is_identity() {
            return Matrix::with_pitch(&planes[band.positions.start..], shape, area);
        }
        band.unfold(planes, channels.len(), scratch);
        Matrix::with_pitch(scratch, shape, band.pitch)
    }
}

/// `count` planes from `first` on, as each unit with its share of them.
fn by_unit(
    first: usize,
    count: usize,
    in_unit: usize,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let end = first + count;
    (first / in_unit..end.div_ceil(in_unit)).map(move |unit| {
        let start = unit * in_unit;
        (unit, first.saturating_sub(start)..(end - start).min(in_unit))
    })
}
