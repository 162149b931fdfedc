//! The report as one page, without scripts or outside files.

use std::fmt::{self, Display, Formatter, Write};

use firebox_core::internal::text::printable;

use super::text::{COLUMNS, gap};
use super::{Comparison, Report, Status};

const WIDTH: f64 = 1100.0;
const LEFT: f64 = 70.0;
/// The heights of the lines for what has no number, the ends of the logarithmic scale, and zero.
const UNMEASURED: f64 = 16.0;
const TOP: f64 = 46.0;
const BOTTOM: f64 = 270.0;
const ZERO: f64 = 300.0;
const NAMED_POINTS: usize = 48;
const NAME_CHARACTERS: usize = 28;

impl Report {
    /// A page that needs no other file, and plots the error along the layers.
    pub fn to_html(&self) -> String {
        Page(self).to_string()
    }
}

struct Page<'a>(&'a Report);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (report, style) = (self.0, include_str!("page.css"));
        let warning = report.warning().map_or(String::new(), |text| format!("<h1>{text}</h1>\n"));
        let headline = Escaped(&report.headline());
        writeln!(
            f,
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{headline}</title>\n<style>\n{style}</style>\n{warning}\
             <h1>{headline}</h1>\n<p>{}</p>\n<dl>",
            report.tally()
        )?;
        for (key, fact) in report.facts() {
            writeln!(f, "<dt>{key}</dt><dd>{}</dd>", Escaped(&fact))?;
        }
        writeln!(f, "</dl>")?;
        if let Some(plot) = Plot::new(report) {
            writeln!(
                f,
                "<h2>Error along the layers</h2>\n<p>The rel_diff of each tensor, in order. The dashed \
                 line is the threshold, squares failed, and the ring marks the first divergence.</p>\n\
                 <div class=\"wide\">{plot}</div>"
            )?;
        }
        write!(f, "<h2>Tensors</h2>\n<div class=\"wide\"><table>\n<tr>")?;
        COLUMNS.iter().try_for_each(|column| write!(f, "<th>{column}</th>"))?;
        for (position, tensor) in report.tensors.iter().enumerate() {
            let class = tensor.status.to_string().to_lowercase();
            write!(f, "</tr>\n<tr id=\"t{position}\" class=\"{class}\">")?;
            tensor.cells().iter().try_for_each(|cell| write!(f, "<td>{}</td>", Escaped(cell)))?;
        }
        writeln!(f, "</tr>\n</table></div>")?;
        for (heading, lines) in report.appendices() {
            writeln!(f, "<h2>{heading}</h2>\n<ul>")?;
            lines.iter().try_for_each(|line| writeln!(f, "<li>{}</li>", Escaped(line)))?;
            writeln!(f, "</ul>")?;
        }
        writeln!(f, "</html>")
    }
}

struct Plot<'a> {
    /// The tensors that were judged, with their positions in the table.
    points: Vec<(usize, &'a Comparison)>,
    /// The powers of ten at the ends of the scale.
    lowest: f64,
    highest: f64,
}

impl<'a> Plot<'a> {
    fn new(report: &'a Report) -> Option<Self> {
        let points = report.tensors.iter().enumerate();
        let points: Vec<_> = points.filter(|(_, tensor)| tensor.status != Status::Skip).collect();
        let numbers = points.iter().flat_map(|(_, tensor)| [rel_diff(tensor), threshold(tensor)]);
        let powers = numbers.map(f64::log10).filter(|power| power.is_finite());
        let lowest = powers.clone().fold(-1.0, f64::min).floor();
        let highest = powers.fold(lowest + 1.0, f64::max).ceil();
        (!points.is_empty()).then_some(Self { points, lowest, highest })
    }

    /// The width that each point has to itself.
    fn pitch(&self) -> f64 {
        (WIDTH - LEFT) / self.points.len() as f64
    }

    fn x(&self, index: usize) -> f64 {
        LEFT + self.pitch() * (index as f64 + 0.5)
    }

    fn y(&self, number: f64) -> f64 {
        match number {
            0.0 => ZERO,
            _ if !number.is_finite() => UNMEASURED,
            _ => {
                BOTTOM
                    - (BOTTOM - TOP) * (number.log10() - self.lowest) / (self.highest - self.lowest)
            }
        }
    }

    fn write_scale(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let stride = ((self.highest - self.lowest) / 10.0).ceil() as usize;
        let powers = (self.lowest as i32..=self.highest as i32).rev().step_by(stride);
        let decades = powers.map(|power| (self.y(10f64.powi(power)), format!("1e{power}")));
        for (y, label) in decades.chain([(ZERO, "0".into()), (UNMEASURED, "no value".into())]) {
            writeln!(
                f,
                "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{WIDTH}\"/>\
                 <text x=\"{}\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{label}</text>",
                LEFT - 8.0
            )?;
        }
        Ok(())
    }

    fn write_lines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "<path class=\"threshold\" d=\"M{LEFT} {:.1}",
            self.y(threshold(self.points[0].1))
        )?;
        for (index, (_, tensor)) in self.points.iter().enumerate() {
            write!(
                f,
                "V{:.1}H{:.1}",
                self.y(threshold(tensor)),
                self.x(index) + self.pitch() / 2.0
            )?;
        }
        write!(f, "\"/>\n<polyline class=\"trace\" points=\"")?;
        for (index, (_, tensor)) in self.points.iter().enumerate() {
            write!(f, "{:.1},{:.1} ", self.x(index), self.y(rel_diff(tensor)))?;
        }
        writeln!(f, "\"/>")
    }

    fn write_points(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let radius = (self.pitch() / 2.0).clamp(1.5, 4.0);
        let first = self.points.iter().position(|(_, tensor)| tensor.status == Status::Fail);
        let named_every = self.points.len().div_ceil(NAMED_POINTS);
        for (index, &(position, tensor)) in self.points.iter().enumerate() {
            let (x, y) = (self.x(index), self.y(rel_diff(tensor)));
            let (class, corner) =
                if tensor.status == Status::Pass { ("pass", radius) } else { ("fail", 0.0) };
            let (left, top, size) = (x - radius, y - radius, 2.0 * radius);
            writeln!(
                f,
                "<a href=\"#t{position}\"><title>{}: {}</title><rect class=\"{class}\" x=\"{left:.1}\" \
                 y=\"{top:.1}\" width=\"{size:.1}\" height=\"{size:.1}\" rx=\"{corner:.1}\"/></a>",
                Escaped(&tensor.title()),
                gap(rel_diff(tensor)),
            )?;
            if first == Some(index) {
                writeln!(f, "<circle class=\"first\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"10\"/>")?;
            }
            // The first divergence is always among the named.
            if index % named_every == first.unwrap_or(0) % named_every {
                let name = tensor.tagged_name();
                let cut = name.chars().count().saturating_sub(NAME_CHARACTERS);
                let end: String = name.chars().skip(cut).collect();
                writeln!(
                    f,
                    "<text class=\"{class}\" transform=\"translate({x:.1} {}) rotate(-60)\" \
                     text-anchor=\"end\">{}{}</text>",
                    ZERO + 16.0,
                    if cut > 0 { "…" } else { "" },
                    Escaped(&end),
                )?;
            }
        }
        Ok(())
    }
}

impl Display for Plot<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = self.points.iter().map(|(_, tensor)| tensor.tagged_name().chars().count());
        let height = ZERO + 30.0 + 6.5 * names.max().unwrap_or(0).min(NAME_CHARACTERS) as f64;
        writeln!(
            f,
            "<svg viewBox=\"0 0 {WIDTH} {height}\" aria-label=\"rel_diff of each tensor\">"
        )?;
        self.write_scale(f)?;
        self.write_lines(f)?;
        self.write_points(f)?;
        write!(f, "</svg>")
    }
}

fn rel_diff(tensor: &Comparison) -> f64 {
    tensor.difference.as_ref().map_or(f64::NAN, |difference| difference.rel_diff)
}

fn threshold(tensor: &Comparison) -> f64 {
    tensor.threshold.unwrap_or_default()
}

/// Text that stays text, in an element or an attribute.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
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
