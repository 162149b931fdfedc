//! Draws the loss against the logarithm of the rate.

use crate::abbreviate::Abbreviated;

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 420.0;
const LEFT: f64 = 84.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = HEIGHT - 56.0;
const MAX_TICKS: f64 = 10.0;

/// All losses must be finite.
pub(super) fn svg(
    points: &[(f64, f64)],
    smoothed: &[(f64, f64)],
    suggestion: Option<f64>,
) -> String {
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(LEFT - 8.0, TOP - 18.0, "end", "loss"),
        text((LEFT + RIGHT) / 2.0, HEIGHT - 12.0, "middle", "learning rate"),
    ];
    if let Some(frame) = Frame::around(points) {
        parts.extend(frame.grid());
        parts.push(frame.curve(points, r##"stroke="#9db8dc""##));
        parts.push(frame.curve(smoothed, r##"stroke="#1f5fb0" stroke-width="2.5""##));
        parts.extend(suggestion.map(|rate| {
            let x = frame.x(rate);
            line([(x, TOP), (x, BOTTOM)], r##"stroke="#c2410c" stroke-dasharray="6 4""##)
        }));
    }
    let verdict = match suggestion {
        Some(rate) => format!("steepest fall at {rate:.1e} (dashed)"),
        None => "the loss does not fall".into(),
    };
    parts.extend([text(RIGHT, TOP - 18.0, "end", &verdict), "</svg>\n".into()]);
    parts.join("\n")
}

/// The ranges of the axes: whole powers of ten of the rate, and the loss.
struct Frame {
    powers: (f64, f64),
    losses: (f64, f64),
}

impl Frame {
    /// A loss that has diverged is cut off, or it would flatten the part that matters.
    fn around(points: &[(f64, f64)]) -> Option<Self> {
        let first_power = points.first()?.0.log10().floor();
        let last_power = points.last()?.0.log10().ceil().max(first_power + 1.0);
        let (index, &(_, low)) =
            points.iter().enumerate().min_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
        let high = points[..index].iter().map(|point| point.1).fold(low, f64::max);
        let span = if high > low { high - low } else { low.abs().max(1e-9) };
        let losses = (low - 0.05 * span, high + 0.4 * span);
        Some(Self { powers: (first_power, last_power), losses })
    }

    fn x(&self, rate: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * share(rate.log10(), self.powers)
    }

    fn y(&self, loss: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * share(loss, self.losses)
    }

    /// It ends where the loss leaves the chart for good.
    fn curve(&self, points: &[(f64, f64)], style: &str) -> String {
        let inside = points.iter().rposition(|&(_, loss)| loss <= self.losses.1);
        let shown = points.iter().take(inside.map_or(0, |last| last + 2));
        line(shown.map(|&(rate, loss)| (self.x(rate), self.y(loss))), style)
    }

    fn grid(&self) -> Vec<String> {
        const GRID: &str = r##"stroke="#e2e2e2""##;
        let mut parts = Vec::new();
        for power in ticks(self.powers, 1.0) {
            let x = self.x(10f64.powf(power));
            parts.push(line([(x, TOP), (x, BOTTOM)], GRID));
            parts.push(text(x, BOTTOM + 20.0, "middle", &format!("1e{}", power as i32)));
        }
        for loss in ticks(self.losses, 0.0) {
            let y = self.y(loss);
            parts.push(line([(LEFT, y), (RIGHT, y)], GRID));
            parts.push(text(LEFT - 8.0, y + 4.0, "end", &Abbreviated(loss).to_string()));
        }
        parts
    }
}

fn share(value: f64, (low, high): (f64, f64)) -> f64 {
    ((value - low) / (high - low)).clamp(0.0, 1.0)
}

/// Round values in a range, at least `least_step` apart.
fn ticks((low, high): (f64, f64), least_step: f64) -> impl Iterator<Item = f64> {
    let rough = ((high - low) / MAX_TICKS).max(least_step);
    let unit = 10f64.powf(rough.log10().floor());
    let step = unit * [1.0, 2.0, 5.0].into_iter().find(|m| m * unit >= rough).unwrap_or(10.0);
    let ticks = (0..=MAX_TICKS as u8).map(move |n| ((low / step).ceil() + f64::from(n)) * step);
    ticks.take_while(move |&tick| tick <= high)
}

fn line(points: impl IntoIterator<Item = (f64, f64)>, style: &str) -> String {
    let points = Vec::from_iter(points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")));
    format!(r#"<polyline points="{}" fill="none" {style}/>"#, points.join(" "))
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#)
}
