//! The report as one page, without scripts or outside files.

use std::fmt::{self, Display, Formatter};

use firebox_chart::{Escaped, STYLE};

use super::text::COLUMNS;
use super::{Report, plot};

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
             <title>{headline}</title>\n<style>\n{STYLE}{style}</style>\n{warning}\
             <h1>{headline}</h1>\n<p>{}</p>\n<dl>",
            report.tally()
        )?;
        for (key, fact) in report.facts() {
            writeln!(f, "<dt>{key}</dt><dd>{}</dd>", Escaped(&fact))?;
        }
        writeln!(f, "</dl>")?;
        if let Some(plot) = plot::of(report) {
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
