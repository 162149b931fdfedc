//! Draws the loss against the logarithm of the rate.

use firebox_chart::{Axis, Chart};

/// All losses must be finite.
pub(super) fn svg(
    points: &[(f64, f64)],
    smoothed: &[(f64, f64)],
    suggestion: Option<f64>,
) -> String {
    let (low, high) = losses_to_show(points).unwrap_or((0.0, 1.0));
    let rates = Axis::logarithmic(points.iter().map(|&(rate, _)| rate)).titled("learning rate");
    let losses = Axis::linear([low, high].into_iter()).titled("loss");
    let mut chart = Chart::new("the loss at each rate", (720.0, 340.0), rates, losses);
    for (class, points) in [("faint", points), ("", smoothed)] {
        // It ends where the loss leaves the chart for good.
        let inside = points.iter().rposition(|&(_, loss)| loss <= high);
        chart.line(class, points.iter().copied().take(inside.map_or(0, |last| last + 2)));
    }
    match suggestion {
        Some(rate) => {
            chart.line("alarm dashed", [(rate, low), (rate, high)]);
            chart.note(&format!("steepest fall at {rate:.1e} (dashed)"));
        }
        None => chart.note("the loss does not fall"),
    }
    chart.to_file()
}

/// A loss that has diverged is cut off, or it would flatten the part that matters.
fn losses_to_show(points: &[(f64, f64)]) -> Option<(f64, f64)> {
    let (index, &(_, low)) = points.iter().enumerate().min_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
    let high = points[..index].iter().map(|point| point.1).fold(low, f64::max);
    let span = if high > low { high - low } else { low.abs().max(1e-9) };
    Some((low, high + 0.4 * span))
}
