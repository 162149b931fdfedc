//! One chart: a metric of the training as a line, and of the validation as dots, for each run that is shown.

use firebox_chart::short;
use firebox_core::internal::text::printable;
use ratatui::Frame;
use ratatui::layout::{Alignment, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::Line;
use ratatui::widgets::{Axis, Block, Chart, Dataset, GraphType};

use super::state::{Dashboard, SMOOTHINGS, colors};
use crate::metrics::{family, is_validation};
use crate::series::{Point, smoothed, thinned};

/// A column of Braille has two dots, and each needs its lowest and its highest point.
const POINTS_IN_A_COLUMN: usize = 4;

struct Curve {
    points: Vec<Point>,
    color: Color,
    is_validation: bool,
}

impl Dashboard {
    /// Draws the family `name`. `place` is its number among all, such as "2/7".
    pub(super) fn draw_chart(&self, frame: &mut Frame<'_>, area: Rect, name: &str, place: &str) {
        let (curves, not_finite) = self.curves(name, POINTS_IN_A_COLUMN * usize::from(area.width));
        let has_both =
            curves.iter().any(|it| it.is_validation) && curves.iter().any(|it| !it.is_validation);
        let notes = [
            has_both.then(|| "⠒ train • validation".into()),
            (self.smoothing > 0).then(|| format!("smoothed {}", SMOOTHINGS[self.smoothing])),
            self.is_logarithmic.then(|| "log".into()),
            (not_finite > 0).then(|| format!("{not_finite} not finite")),
        ];
        let notes =
            String::from_iter(notes.into_iter().flatten().map(|note: String| format!(" {note} ")));
        let title =
            Line::from(vec![format!(" {} ", printable(name)).bold(), format!("{place} ").dim()]);
        let block = Block::bordered().title(title).title(Line::from(notes).right_aligned());

        let datasets = curves.iter().map(|curve| {
            let is_dotted = curve.is_validation && has_both || curve.points.len() == 1;
            let (marker, kind) = if is_dotted {
                (Marker::Dot, GraphType::Scatter)
            } else {
                (Marker::Braille, GraphType::Line)
            };
            Dataset::default().data(&curve.points).marker(marker).graph_type(kind).fg(curve.color)
        });
        let points = || curves.iter().flat_map(|curve| &curve.points);
        let steps = axis(points().map(|point| point.0), |step| format!("{step:.0}"));
        let value =
            |height: f64| short(if self.is_logarithmic { 10f64.powf(height) } else { height }, 3);
        let values = axis(points().map(|point| point.1), value).labels_alignment(Alignment::Right);
        frame.render_widget(
            Chart::new(datasets.collect()).block(block).x_axis(steps).y_axis(values),
            area,
        );
    }

    /// What to draw, the chosen run's on top, and how many values are NaN or infinite.
    fn curves(&self, name: &str, most_points: usize) -> (Vec<Curve>, usize) {
        let (mut runs, chosen) =
            (Vec::from_iter(self.shown_runs()), self.run().map(|(index, _)| index));
        runs.sort_by_key(|&(index, _)| Some(index) == chosen);
        let (mut curves, mut not_finite) = (Vec::new(), 0);
        for (index, run) in runs {
            for (metric, points) in
                run.curves().into_iter().filter(|(metric, _)| family(metric) == name)
            {
                not_finite += points.iter().filter(|point| !point.1.is_finite()).count();
                // A validation has few points, so its smoothed curve would lag far behind.
                let is_validation = is_validation(&metric);
                let mut points = match self.smoothing {
                    level if level == 0 || is_validation => thinned(points, most_points),
                    level => thinned(&smoothed(points, SMOOTHINGS[level]), most_points),
                };
                if self.is_logarithmic {
                    points.iter_mut().for_each(|point| point.1 = point.1.log10());
                }
                points.retain(|point| point.1.is_finite());
                let color = if is_validation { colors(index).1 } else { colors(index).0 };
                curves.push(Curve { points, color, is_validation });
            }
        }
        curves.sort_by_key(|curve| curve.is_validation);
        (curves, not_finite)
    }
}

fn axis(numbers: impl Iterator<Item = f64>, label: impl Fn(f64) -> String) -> Axis<'static> {
    let (low, high) = numbers
        .map(|it| (it, it))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .unwrap_or((0.0, 1.0));
    let margin = if low < high { 0.0 } else { low.abs().max(f64::from(low == 0.0)) / 2.0 };
    let (low, high) = (low - margin, high + margin);
    Axis::default().bounds([low, high]).labels([low, low.midpoint(high), high].map(label)).dim()
}
