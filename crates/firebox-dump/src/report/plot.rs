//! The error along the layers.
//!
//! The vertical axis is logarithmic. It has one more line at the bottom for a `rel_diff` of 0, and
//! one at the top for tensors without a finite one.

use firebox_chart::{Axis, Chart, Mark};

use super::text::gap;
use super::{Comparison, Report, Status};

const SIZE: (f64, f64) = (1100.0, 290.0);
const NAMED_POINTS: usize = 48;

/// `None` if no tensor was judged.
pub(super) fn of(report: &Report) -> Option<Chart> {
    let rows = report.tensors.iter().enumerate();
    let (rows, tensors): (Vec<_>, Vec<_>) =
        rows.filter(|(_, it)| it.status != Status::Skip).unzip();
    let (count, first) = (tensors.len(), tensors.iter().position(|it| it.status == Status::Fail));
    tensors.first()?;
    let scale = Scale::of(tensors.iter().flat_map(|tensor| [rel_diff(tensor), threshold(tensor)]));
    // The first divergence is always among the named.
    let every = count.div_ceil(NAMED_POINTS);
    let named = (first.unwrap_or(0) % every..count).step_by(every);
    let names = named.map(|index| (index as f64, tensors[index].tagged_name())).collect();
    let layers = Axis::labelled((-0.5, count as f64 - 0.5), names);

    let mut chart = Chart::new("rel_diff of each tensor", SIZE, layers, scale.axis());
    let heights = |number: fn(&Comparison) -> f64| {
        (0..).map(f64::from).zip(&tensors).map(move |(x, it)| (x, scale.height(number(it))))
    };
    chart.line(
        "alarm dashed faint",
        heights(threshold).flat_map(|(x, y)| [(x - 0.5, y), (x + 0.5, y)]),
    );
    chart.line("faint", heights(rel_diff));
    let radius = (SIZE.0 / count as f64 / 2.0).clamp(1.5, 4.0);
    for (index, (point, tensor)) in heights(rel_diff).zip(&tensors).enumerate() {
        let title = &format!("{}: {}", tensor.title(), gap(rel_diff(tensor)));
        let (is_square, anchor) = (tensor.status == Status::Fail, &format!("t{}", rows[index]));
        let class = if is_square { "mark alarm" } else { "mark" };
        chart.mark(point, &Mark { class, radius, is_square, title, anchor });
        if first == Some(index) {
            chart
                .mark(point, &Mark { class: "ring alarm", radius: 10.0, title, ..Mark::default() });
        }
    }
    Some(chart)
}

/// The lowest and the highest power of ten.
#[derive(Clone, Copy)]
struct Scale(f64, f64);

impl Scale {
    fn of(numbers: impl Iterator<Item = f64> + Clone) -> Self {
        let powers = numbers.map(f64::log10).filter(|power| power.is_finite());
        let lowest = powers.clone().fold(-1.0, f64::min).floor();
        Self(lowest, powers.fold(lowest + 1.0, f64::max).ceil())
    }

    fn height(self, number: f64) -> f64 {
        let Self(lowest, highest) = self;
        match number {
            0.0 => lowest - (highest - lowest) / 8.0,
            _ if !number.is_finite() => highest + (highest - lowest) / 8.0,
            _ => number.log10(),
        }
    }

    fn axis(self) -> Axis {
        let stride = ((self.1 - self.0) / 10.0).ceil() as usize;
        let powers = (self.0 as i32..=self.1 as i32).rev().step_by(stride);
        let (zero, unmeasured) = (self.height(0.0), self.height(f64::NAN));
        let ticks = powers.map(|power| (f64::from(power), format!("1e{power}")));
        let ticks = ticks.chain([(zero, "0".into()), (unmeasured, "no value".into())]);
        Axis::labelled((zero, unmeasured), ticks.collect())
    }
}

fn rel_diff(tensor: &Comparison) -> f64 {
    tensor.difference.as_ref().map_or(f64::NAN, |difference| difference.rel_diff)
}

fn threshold(tensor: &Comparison) -> f64 {
    tensor.threshold.unwrap_or_default()
}
