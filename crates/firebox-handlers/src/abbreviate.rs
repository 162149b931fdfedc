//! Numbers and times as people like to read them.

use std::fmt;
use std::time::Duration;

/// Prints a value in a few characters.
pub(crate) struct Abbreviated<T>(pub(crate) T);

impl fmt::Display for Abbreviated<f64> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.abs() {
            0.0 | 1e-3..1e3 => write!(f, "{:.4}", self.0),
            1e3..1e6 => write!(f, "{:.1}", self.0),
            _ => write!(f, "{:.2e}", self.0),
        }
    }
}

impl fmt::Display for Abbreviated<Duration> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            0..60 => write!(f, "{:.1}s", self.0.as_secs_f64()),
            seconds @ 60..3600 => write!(f, "{}m{:02}s", seconds / 60, seconds % 60),
            seconds => write!(f, "{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_any_size_stay_short() {
        let numbers = [0.0, -0.97531, 3e-4, 12345.67, 1e300, f64::NAN];
        let numbers = numbers.map(|number| Abbreviated(number).to_string());
        assert_eq!(numbers, ["0.0000", "-0.9753", "3.00e-4", "12345.7", "1.00e300", "NaN"]);
        let times =
            [1.5, 61.0, 93_784.0].map(|s| Abbreviated(Duration::from_secs_f64(s)).to_string());
        assert_eq!(times, ["1.5s", "1m01s", "26h03m"]);
    }
}
