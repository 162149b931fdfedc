//! A curve, which may have a point for each sample, in the forms that loggers take.

use firebox_core::Result;
use firebox_loggers::Image;

/// The outline cuts the curve into so many stretches, and keeps the points at their ends.
const STRETCHES: f64 = 100.0;

/// The side of the plot in pixels, and the margin around it.
const SIDE: usize = 300;
const MARGIN: usize = 10;
const PAPER: [u8; 3] = [255, 255, 255];
const GRID: [u8; 3] = [224, 224, 224];
const FRAME: [u8; 3] = [96, 96, 96];
const INK: [u8; 3] = [31, 95, 176];

pub(super) struct Curve {
    /// The finite points, each with the index of its row.
    points: Vec<(usize, [f64; 2])>,
    /// The least and the greatest of each axis: 0 and 1, unless the curve goes beyond.
    ranges: [[f64; 2]; 2],
}

impl Curve {
    pub(super) fn new(rows: &[Vec<f64>], [x, y]: [usize; 2]) -> Self {
        let point = |(index, row): (usize, &Vec<f64>)| Some((index, [*row.get(x)?, *row.get(y)?]));
        let mut points = Vec::from_iter(rows.iter().enumerate().filter_map(point));
        points.retain(|(_, point)| point.iter().all(|number| number.is_finite()));
        let ranges = [0, 1].map(|axis| {
            let numbers = points.iter().map(|(_, point)| point[axis]);
            [numbers.clone().fold(0.0, f64::min), numbers.fold(1.0, f64::max)]
        });
        Self { points, ranges }
    }

    /// `(x, y)` where the curve passes an x of 0.1, 0.2 and so on to 0.9; the highest y, if several.
    pub(super) fn heights(&self) -> impl Iterator<Item = (f64, f64)> {
        (1..10).map(|tenths| f64::from(tenths) / 10.0).filter_map(|x| {
            let height = |([x0, y0], [x1, y1]): ([f64; 2], [f64; 2])| {
                let y = if x0 == x1 { y0.max(y1) } else { y0 + (x - x0) / (x1 - x0) * (y1 - y0) };
                (x0.min(x1)..=x0.max(x1)).contains(&x).then_some(y)
            };
            Some((x, self.segments().filter_map(height).reduce(f64::max)?))
        })
    }

    /// The rows of both ends, and of points evenly spread along the curve; of all, if they are few.
    pub(super) fn outline(&self) -> impl Iterator<Item = usize> {
        let length = |(from, to)| distance(self.in_plot(from), self.in_plot(to));
        let total: f64 = self.segments().map(length).sum();
        let (mut walked, mut passed) = (0.0, 0.0);
        let is_milestone = self.segments().map(move |segment| {
            walked += length(segment);
            let milestone = (walked / total * STRETCHES).floor().min(STRETCHES - 1.0);
            milestone > std::mem::replace(&mut passed, milestone) && total > 0.0
        });
        let last = self.points.last().map(|&(index, _)| index);
        let is_short = self.points.len() as f64 <= STRETCHES + 1.0;
        let points = self.points.iter().zip([true].into_iter().chain(is_milestone));
        points.filter_map(move |(&(index, _), is_kept)| {
            (is_kept || is_short || Some(index) == last).then_some(index)
        })
    }

    /// The curve over a grid of tenths, with y upwards.
    pub(super) fn picture(&self) -> Result<Image> {
        let size = SIDE + 2 * MARGIN + 1;
        let mut pixels = vec![PAPER; size * size];
        let mut draw = |from: [f64; 2], to: [f64; 2], colour: [u8; 3], radius: usize| {
            let steps = (distance(from, to) * SIDE as f64).ceil().max(1.0);
            for step in 0..=steps as usize {
                let [x, y] = [0, 1].map(|axis| {
                    let at = from[axis] + (to[axis] - from[axis]) * step as f64 / steps;
                    ((at * SIDE as f64).round() as usize).min(SIDE)
                });
                let (column, row) = (MARGIN + x, MARGIN + SIDE - y);
                for row in row - radius..=row + radius {
                    pixels[row * size..][column - radius..=column + radius].fill(colour);
                }
            }
        };
        for tenths in (1..10).chain([0, 10]) {
            let (at, colour) =
                (f64::from(tenths) / 10.0, if tenths % 10 == 0 { FRAME } else { GRID });
            draw([at, 0.0], [at, 1.0], colour, 0);
            draw([0.0, at], [1.0, at], colour, 0);
        }
        self.segments().for_each(|(from, to)| draw(self.in_plot(from), self.in_plot(to), INK, 1));
        Image::new(size as u32, size as u32, 3, pixels.into_flattened())
    }

    fn segments(&self) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
        self.points.windows(2).map(|pair| (pair[0].1, pair[1].1))
    }

    /// From 0 to 1 on each axis.
    fn in_plot(&self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| {
            let [least, greatest] = self.ranges[axis];
            (point[axis] - least) / (greatest - least)
        })
    }
}

fn distance(from: [f64; 2], to: [f64; 2]) -> f64 {
    (to[0] - from[0]).hypot(to[1] - from[1])
}
