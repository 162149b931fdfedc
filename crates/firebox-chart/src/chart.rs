use std::fmt::{self, Display};

use crate::{Axis, Escaped};

/// The colours, in light and dark, and the look of a chart and of the page around it.
pub const STYLE: &str = include_str!("style.css");

/// The rough width of a character, and the height of a line, in the labels' font.
const CHARACTER: f64 = 6.8;
const LINE: f64 = 18.0;
/// Of a longer label only the end is shown.
const LONGEST_LABEL: usize = 28;

/// Two axes with lines and marks, which display as an `svg` element.
///
/// A script finds the frame and the ranges in its `data-` attributes.
#[derive(Debug)]
pub struct Chart {
    description: String,
    size: (f64, f64),
    x: Axis,
    y: Axis,
    /// Left, top, right and bottom.
    frame: [f64; 4],
    /// Whether the labels below are too long to stand side by side.
    are_labels_slanted: bool,
    elements: String,
}

/// A dot or a square.
#[derive(Debug, Default)]
pub struct Mark<'a> {
    /// `mark` or `ring`, and any others.
    pub class: &'a str,
    /// Half its width.
    pub radius: f64,
    /// Whether it is a square and not a dot.
    pub is_square: bool,
    /// Shown on hover.
    pub title: &'a str,
    /// The id of the element that it leads to, if any.
    pub anchor: &'a str,
}

impl Chart {
    /// An empty chart. `height` is that of the frame, without labels. `description` is for screen readers.
    pub fn new(description: &str, (width, height): (f64, f64), x: Axis, y: Axis) -> Self {
        let longest = |axis: &Axis| {
            let lengths = axis.ticks.iter().map(|(_, label)| label.chars().count());
            CHARACTER * lengths.max().unwrap_or(0).min(LONGEST_LABEL) as f64
        };
        let room = |title: &str| if title.is_empty() { 0.0 } else { LINE };
        let (left, top, right) =
            (longest(&y).max(30.0) + 10.0, 10.0 + room(&y.title), width - 16.0);
        let are_labels_slanted = longest(&x) * x.ticks.len() as f64 > right - left;
        let below = if are_labels_slanted { 0.9 * longest(&x) + LINE } else { 6.0 + LINE };
        let (frame, size) =
            ([left, top, right, top + height], (width, top + height + below + room(&x.title)));
        Self {
            description: description.into(),
            size,
            x,
            y,
            frame,
            are_labels_slanted,
            elements: String::new(),
        }
    }

    /// Draws a line through `points`, with a gap at each that the axes cannot show, such as a NaN.
    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        let (mut path, mut is_open) = (String::new(), false);
        for place in points.into_iter().map(|point| self.place(point)) {
            match (place, std::mem::replace(&mut is_open, place.is_some())) {
                (Some((x, y)), true) => path += &format!("L{x:.1} {y:.1}"),
                // `h0` makes a lone point show as a dot.
                (Some((x, y)), false) => path += &format!("M{x:.1} {y:.1}h0"),
                (None, _) => {}
            }
        }
        self.elements += &format!("<path class=\"line {class}\" d=\"{path}\"/>\n");
    }

    /// Puts `mark` at `point`, if the axes can show that.
    pub fn mark(&mut self, point: (f64, f64), mark: &Mark<'_>) {
        let Some((x, y)) = self.place(point) else { return };
        let &Mark { class, radius, is_square, title, anchor } = mark;
        let (tag, geometry) = match is_square {
            true => {
                let (x, y, side) = (x - radius, y - radius, 2.0 * radius);
                (
                    "rect",
                    format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{side:.1}\" height=\"{side:.1}\""),
                )
            }
            false => ("circle", format!("cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius:.1}\"")),
        };
        let shape = format!(
            "<{tag} class=\"{class}\" {geometry}><title>{}</title></{tag}>",
            Escaped(title)
        );
        self.elements += &match anchor {
            "" => format!("{shape}\n"),
            _ => format!("<a href=\"#{anchor}\">{shape}</a>\n"),
        };
    }

    /// Writes `text` in the top right corner. The y axis must have a title, which makes room for it.
    pub fn note(&mut self, text: &str) {
        self.elements += &label((self.frame[2], LINE - 4.0), "end", text);
    }

    /// The chart as a file of its own.
    pub fn to_file(&self) -> String {
        let (width, height) = self.size;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\">\n<style>\n{STYLE}</style>\n{self}\n</svg>\n"
        )
    }

    fn place(&self, (x, y): (f64, f64)) -> Option<(f64, f64)> {
        Some((self.across(x), self.up(y))).filter(|(x, y)| !x.is_nan() && !y.is_nan())
    }

    fn across(&self, x: f64) -> f64 {
        self.frame[0] + (self.frame[2] - self.frame[0]) * self.x.share(x)
    }

    fn up(&self, y: f64) -> f64 {
        self.frame[3] - (self.frame[3] - self.frame[1]) * self.y.share(y)
    }

    fn write_axes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, top, right, bottom] = self.frame;
        for (value, text) in &self.y.ticks {
            let y = self.up(*value);
            write!(f, "<path class=\"grid\" d=\"M{left:.1} {y:.1}H{right}\"/>")?;
            f.write_str(&label((left - 6.0, y + 4.0), "end", text))?;
        }
        for (value, text) in &self.x.ticks {
            let x = self.across(*value);
            let cut = text.chars().count().saturating_sub(LONGEST_LABEL);
            let text = String::from_iter(
                (cut > 0).then_some('…').into_iter().chain(text.chars().skip(cut)),
            );
            write!(f, "<path class=\"grid\" d=\"M{x:.1} {top}V{bottom}\"/>")?;
            match self.are_labels_slanted {
                true => {
                    let (y, text) = (bottom + 12.0, label((0.0, 0.0), "end", &text));
                    write!(f, "<g transform=\"translate({x:.1} {y}) rotate(-60)\">{text}</g>")?;
                }
                false => f.write_str(&label((x, bottom + LINE), "middle", &text))?,
            }
        }
        f.write_str(&label((0.0, LINE - 4.0), "start", &self.y.title))?;
        f.write_str(&label((left.midpoint(right), self.size.1 - 5.0), "middle", &self.x.title))
    }
}

impl Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size: (width, height), frame, x, y, .. } = self;
        let range = |axis: &Axis| {
            format!("[{:e},{:e},{}]", axis.range.0, axis.range.1, axis.is_logarithmic)
        };
        let (description, x, y) = (Escaped(&self.description), range(x), range(y));
        writeln!(
            f,
            "<svg viewBox=\"0 0 {width} {height:.1}\" aria-label=\"{description}\" \
             data-frame=\"{frame:.1?}\" data-x=\"{x}\" data-y=\"{y}\">"
        )?;
        self.write_axes(f)?;
        write!(f, "{}</svg>", self.elements)
    }
}

fn label((x, y): (f64, f64), anchor: &str, text: &str) -> String {
    match text {
        "" => String::new(),
        _ => format!(
            "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>\n",
            Escaped(text)
        ),
    }
}
