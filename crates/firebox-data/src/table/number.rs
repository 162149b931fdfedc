//! Numbers as people write them.
//!
//! A cell is read twice, with a point and with a comma as its decimal mark. Usually one reading
//! fails or both agree. For a cell such as `1,234` they differ, and the column's other cells decide:
//! `0,5` shows that its commas are decimal marks, and `1,234.5` that they separate thousands. If no
//! cell shows either, the cell is refused.

use super::misfit::{Misfit, quoted};

/// What may separate thousands under either decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    fn sign(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// How one column writes its numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Notation {
    stated: Option<Mark>,
    /// For each mark, whether a cell has it before a fraction.
    begins_fraction: [bool; 2],
    parts_thousands: [bool; 2],
    /// Whether `1.234` is a fraction even if no other cell shows that.
    expects_points: bool,
}

impl Notation {
    pub(super) fn new(stated: Option<Mark>) -> Self {
        let unseen = [false; 2];
        Self { stated, begins_fraction: unseen, parts_thousands: unseen, expects_points: true }
    }

    /// Learns from a cell of the column.
    pub(super) fn observe(&mut self, text: &str) {
        if are_digits(text) {
            return;
        }
        let mark = match (Number::read(text, Mark::Point), Number::read(text, Mark::Comma)) {
            (Some(_), None) => Mark::Point,
            (None, Some(_)) => Mark::Comma,
            _ => return,
        };
        self.begins_fraction[mark as usize] |= text.contains(mark.sign());
        self.parts_thousands[mark.other() as usize] |= text.contains(mark.other().sign());
    }

    /// Call it after all cells are observed. Decimal commas in any column make `1.234` ambiguous.
    /// So do semicolons, which spreadsheets write where commas are decimal marks.
    pub(super) fn compare(columns: &mut [Self], separator: u8) {
        let any = |mark: Mark| columns.iter().any(|column| column.shows(mark));
        let expects_points = !any(Mark::Comma) && (separator != b';' || any(Mark::Point));
        columns.iter_mut().for_each(|column| column.expects_points = expects_points);
    }

    pub(super) fn float(&self, text: &str) -> Result<f64, Misfit> {
        let is_word = !text.contains(|c: char| c.is_ascii_digit());
        if is_word && let Ok(infinite_or_nan) = text.parse() {
            return Ok(infinite_or_nan);
        }
        let number = self.read(text, self.expects_points)?.float();
        number.ok_or_else(|| Misfit::Row(format!("{} is too large", quoted(text))))
    }

    pub(super) fn whole(&self, text: &str) -> Result<i128, Misfit> {
        // Where a whole number is wanted, `12.000` is as likely twelve thousand as twelve.
        let number = self.read(text, false)?.whole();
        number.map_err(|fault| Misfit::Row(format!("{} {fault}", quoted(text))))
    }

    /// Whether some cell can be read only with `mark` as the decimal mark.
    fn shows(&self, mark: Mark) -> bool {
        self.begins_fraction[mark as usize] || self.parts_thousands[mark.other() as usize]
    }

    fn read<'a>(&self, text: &'a str, expects_points: bool) -> Result<Number<'a>, Misfit> {
        let with = |mark| {
            Number::read(text, mark).filter(|_| self.stated.is_none_or(|stated| stated == mark))
        };
        let used = [Mark::Point, Mark::Comma].into_iter().find(|mark| text.contains(mark.sign()));
        let (as_fraction, as_thousands, used) = match (with(Mark::Point), with(Mark::Comma), used) {
            (Some(point), Some(comma), Some(Mark::Point)) => (point, comma, Mark::Point),
            (Some(point), Some(comma), Some(Mark::Comma)) => (comma, point, Mark::Comma),
            (Some(number), ..) | (_, Some(number), _) => return Ok(number),
            _ if text.is_empty() => {
                return Err(Misfit::Row("it is empty, but a number is needed".into()));
            }
            _ => return Err(Misfit::Row(format!("{} is not a number", quoted(text)))),
        };
        let is_fraction =
            self.begins_fraction[used as usize] || used == Mark::Point && expects_points;
        if is_fraction && !self.shows(used.other()) {
            Ok(as_fraction)
        } else if self.parts_thousands[used as usize] && !self.shows(used) {
            Ok(as_thousands)
        } else {
            Err(Misfit::Row(format!(
                "{} is ambiguous, since its {:?} may begin a fraction or part thousands; name the \
                 decimal mark with `TableFormat::decimal`, or save the file without thousands marks",
                quoted(text),
                used.sign()
            )))
        }
    }
}

/// Whether `text` is a number under either decimal mark.
pub(super) fn is_number(text: &str) -> bool {
    Number::read(text, Mark::Point).or(Number::read(text, Mark::Comma)).is_some()
}

struct Number<'a> {
    is_negative: bool,
    /// With the marks between its thousands.
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Number<'a> {
    fn read(text: &'a str, decimal: Mark) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-', '\u{2212}']).unwrap_or(text);
        if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == decimal.sign()) {
            return None;
        }
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse().ok()?)),
            None => (unsigned, None),
        };
        let (whole, fraction) = mantissa.split_once(decimal.sign()).unwrap_or((mantissa, ""));
        let is_grouped = || exponent.is_none() && is_in_thousands(whole, decimal.other());
        let is_valid = are_digits(fraction)
            && (are_digits(whole) || is_grouped())
            && whole.len() + fraction.len() > 0;
        let is_negative = text.starts_with(['-', '\u{2212}']);
        is_valid.then(|| Self { is_negative, whole, fraction, exponent: exponent.unwrap_or(0) })
    }

    /// The number without its sign is these digits, times ten to this power.
    fn digits(&self) -> (String, i64) {
        let digits = self.whole.chars().filter(char::is_ascii_digit).chain(self.fraction.chars());
        (digits.collect(), i64::from(self.exponent) - self.fraction.len() as i64)
    }

    fn float(&self) -> Option<f64> {
        let (digits, power) = self.digits();
        let size =
            format!("{digits}e{power}").parse().ok().filter(|size: &f64| size.is_finite())?;
        Some(if self.is_negative { -size } else { size })
    }

    /// Not by way of a float, which would round a long number.
    fn whole(&self) -> Result<i128, &'static str> {
        let (digits, power) = self.digits();
        let significant = digits.trim_end_matches('0');
        if significant.is_empty() {
            return Ok(0);
        }
        let power = power + (digits.len() - significant.len()) as i64;
        let power = u32::try_from(power).map_err(|_| "is not a whole number")?;
        let size = || significant.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(power)?);
        size().map(|size| if self.is_negative { -size } else { size }).ok_or("is too large")
    }
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_in_thousands(whole: &str, mark: Mark) -> bool {
    let between = whole.chars().find(|c| !c.is_ascii_digit());
    let Some(between) = between.filter(|c| *c == mark.sign() || SPACERS.contains(c)) else {
        return false;
    };
    let mut groups = whole.split(between);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && are_digits(group))
}
