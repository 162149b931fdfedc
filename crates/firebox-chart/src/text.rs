use std::fmt::{self, Display, Write};

use firebox_core::internal::text::printable;

/// Displays text escaped for an HTML or SVG element or attribute.
#[derive(Debug)]
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0).chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(c),
        })
    }
}

/// `number` to so many significant `digits`, without trailing zeros. Whole digits are not rounded off.
pub fn short(number: f64, digits: usize) -> String {
    let rounded = format!("{number:.*e}", digits.saturating_sub(1)).parse().unwrap_or(number);
    match rounded.abs() {
        0.0 => "0".into(),
        size if !(1e-3..1e7).contains(&size) => format!("{rounded:e}"),
        size if size.log10() >= digits as f64 => format!("{number:.0}"),
        _ => rounded.to_string(),
    }
}

#[cfg(test)]
#[test]
fn numbers_of_any_size_stay_short() {
    let numbers = [-0.0, 0.97531, 3e-4, 123_456.7, 1e300, f64::NAN, f64::NEG_INFINITY];
    let expected = ["0", "0.9753", "3e-4", "123457", "1e300", "NaN", "-inf"];
    assert_eq!(numbers.map(|number| short(number, 4)), expected);
}
