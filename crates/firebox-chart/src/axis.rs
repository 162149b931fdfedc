use crate::short;

const MOST_TICKS: f64 = 7.0;

/// A range of numbers, and the labels along it.
#[derive(Clone, Debug)]
pub struct Axis {
    /// On a logarithmic axis, the powers of ten.
    pub(crate) range: (f64, f64),
    pub(crate) is_logarithmic: bool,
    pub(crate) ticks: Vec<(f64, String)>,
    pub(crate) title: String,
}

impl Axis {
    /// An axis that spans the finite `values`, with ticks at round numbers.
    pub fn linear(values: impl Iterator<Item = f64>) -> Self {
        let range = span(values);
        let ticks = round_numbers(range, 0.0).map(|value| (value, short(value, 10))).collect();
        Self::labelled(range, ticks)
    }

    /// An axis that spans the positive `values`. Others are not drawn.
    pub fn logarithmic(values: impl Iterator<Item = f64>) -> Self {
        let range @ (low, high) = span(values.map(f64::log10));
        let powers = round_numbers((low.floor(), high), 1.0).map(|power| 10f64.powf(power));
        let ticks: Vec<_> = match high - low {
            ..1.0 => round_numbers((10f64.powf(low), 10f64.powf(high)), 0.0).collect(),
            ..3.0 => powers.flat_map(|power| [power, 2.0 * power, 5.0 * power]).collect(),
            _ => powers.collect(),
        };
        let inside = ticks.into_iter().filter(|tick| (low..=high).contains(&tick.log10()));
        let ticks = inside.map(|value| (value, short(value, 10))).collect();
        Self { is_logarithmic: true, ..Self::labelled(range, ticks) }
    }

    /// A linear axis with these ticks.
    pub fn labelled(range: (f64, f64), ticks: Vec<(f64, String)>) -> Self {
        Self { range, is_logarithmic: false, ticks, title: String::new() }
    }

    /// Says what it measures.
    #[must_use]
    pub fn titled(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Where `value` lies, from 0 to 1. One outside is put at the edge. NaN if it cannot be shown.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let ((low, high), value) =
            (self.range, if self.is_logarithmic { value.log10() } else { value });
        // Halves, since the difference of two finite numbers may overflow.
        let share = (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
        if value.is_finite() { share.clamp(0.0, 1.0) } else { f64::NAN }
    }
}

/// From a little below the least of the finite `values` to a little above the greatest.
fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite()).map(|value| (value, value));
    let (low, high) = finite.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
    let margin = match 0.04 * high - 0.04 * low {
        margin if margin > 1e-12 * high.abs() => margin,
        _ if high == 0.0 => 1.0,
        _ => 0.1 * high.abs(),
    };
    ((low - margin).max(f64::MIN), (high + margin).min(f64::MAX))
}

/// The round numbers in a range, at least `least_step` apart.
fn round_numbers((low, high): (f64, f64), least_step: f64) -> impl Iterator<Item = f64> {
    let rough = (high / MOST_TICKS - low / MOST_TICKS).max(least_step);
    let unit = 10f64.powf(rough.log10().floor());
    let step = unit * [1.0, 2.0, 5.0].into_iter().find(|m| m * unit >= rough).unwrap_or(10.0);
    let ticks = (0..=MOST_TICKS as u8).map(move |n| ((low / step).ceil() + f64::from(n)) * step);
    ticks.take_while(move |&tick| tick <= high)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        Vec::from_iter(axis.ticks.iter().map(|(_, label)| &**label)).join(" ")
    }

    #[test]
    fn ticks_are_round_and_inside() {
        assert_eq!(
            labels(&Axis::linear([0.03, f64::NAN, 0.61].into_iter())),
            "0.1 0.2 0.3 0.4 0.5 0.6"
        );
        assert_eq!(
            labels(&Axis::logarithmic([1e-5, 0.0, 0.2].into_iter())),
            "1e-5 1e-4 0.001 0.01 0.1"
        );
        assert_eq!(labels(&Axis::logarithmic([0.3, 6.0].into_iter())), "0.5 1 2 5");
    }

    #[test]
    fn any_finite_values_have_a_place() {
        for values in
            [[0.0; 2], [7.0; 2], [f64::MIN, f64::MAX], [1e-300, 2e-300], [1.0, 1.0 + 1e-15]]
        {
            let axis = Axis::linear(values.into_iter());
            assert!(
                values.iter().all(|&value| (0.0..=1.0).contains(&axis.share(value))),
                "{axis:?}"
            );
            assert!(!axis.ticks.is_empty(), "{axis:?}");
        }
    }
}
