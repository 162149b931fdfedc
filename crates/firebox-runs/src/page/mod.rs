//! One page with all runs, which needs no other file.
//!
//! The table and the charts are written here. The script only sorts and hides them, and shows values on hover.
//! Run `n` has the class `rn` wherever it shows, which gives it its colour.

mod charts;

use std::fmt::{self, Display};

use firebox_chart::{Escaped, STYLE};
use serde_json::json;

use self::charts::{Family, against_hyperparam};
use crate::wording::{extreme, progress, text_of, word_for};
use crate::{Overview, Runs, Summary, table};

/// Neighbouring runs get hues that are far apart.
const GOLDEN_ANGLE: usize = 137;
const MOST_SCATTERS: usize = 24;

#[derive(Debug)]
pub struct Page {
    title: String,
    pub overview: Overview,
    families: Vec<Family>,
}

impl Page {
    pub fn of(mut runs: Runs) -> Self {
        runs.refresh();
        let overview = Overview::new(runs.all.iter().map(Summary::of).collect());
        let folder = runs.folder.canonicalize().unwrap_or_default();
        let title = format!("Runs in {}", folder.file_name().unwrap_or_default().display());
        Self { title, overview, families: Family::all(&runs.all) }
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Overview { runs, columns }, differing) = (&self.overview, self.overview.differing());
        let metrics = columns
            .iter()
            .flat_map(|(name, goal)| [name.clone(), format!("{} {name}", extreme(*goal))]);
        let headings = ["run", "status", "step"].map(String::from).into_iter();
        write!(f, "<div class=\"wide runs\"><table>\n<thead><tr>")?;
        write!(f, "<th><input type=\"checkbox\" id=\"all\" checked aria-label=\"show all\"></th>")?;
        for heading in headings.chain(differing.iter().map(|&name| name.clone())).chain(metrics) {
            write!(f, "<th><button>{}</button></th>", Escaped(&heading))?;
        }
        writeln!(f, "</tr></thead>\n<tbody>")?;
        for (index, run) in runs.iter().enumerate() {
            let (report, name) = (&run.standing.report, Escaped(&run.name));
            let reason = Escaped(report.reason.as_deref().unwrap_or_default());
            write!(
                f,
                "<tr class=\"r{index}\"><td><input type=\"checkbox\" checked aria-label=\"show {name}\"></td>"
            )?;
            write!(f, "<td>{name}</td><td title=\"{reason}\">{}</td>", word_for(report.status))?;
            write!(f, "<td data-number=\"{}\">{}</td>", report.iteration, progress(&run.standing))?;
            let hyperparams = differing
                .iter()
                .map(|&name| run.hyperparams.get(name).map(|it| (it.as_f64(), text_of(it))));
            let values =
                columns.iter().flat_map(|(name, goal)| [run.last(name), run.best(name, *goal)]);
            for cell in
                hyperparams.chain(values.map(|value| value.map(|it| (Some(it), table::value(it)))))
            {
                match cell.unwrap_or_default() {
                    (Some(number), text) => {
                        write!(f, "<td data-number=\"{number:e}\">{}</td>", Escaped(&text))?
                    }
                    (None, text) => write!(f, "<td>{}</td>", Escaped(&text))?,
                }
            }
            writeln!(f, "</tr>")?;
        }
        writeln!(f, "</tbody></table></div>")
    }

    /// The hyper-parameters that the table leaves out. Those of a lone run are all here.
    fn write_shared(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shared = self.overview.shared().peekable();
        if shared.peek().is_none() {
            return Ok(());
        }
        write!(f, "<details><summary>Hyper-parameters that all runs share</summary><dl>")?;
        for (name, value) in shared {
            write!(f, "<dt>{}</dt><dd>{}</dd>", Escaped(name), Escaped(&text_of(value)))?;
        }
        writeln!(f, "</dl></details>")
    }

    fn write_curves(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "<h2>Curves</h2>\n<p>Where a chart has both, the validation is dashed. ")?;
        writeln!(
            f,
            "<label><input type=\"checkbox\" id=\"log\"> Log scale</label></p>\n<div class=\"charts\">"
        )?;
        for (index, family) in self.families.iter().enumerate() {
            write!(
                f,
                "<figure data-family=\"{index}\"><figcaption>{}</figcaption>",
                Escaped(&family.name)
            )?;
            match family.chart(true) {
                Some(logarithmic) => {
                    write!(f, "<div class=\"log\">{logarithmic}</div><div class=\"linear\">")?
                }
                None => write!(f, "<div>")?,
            }
            family.chart(false).iter().try_for_each(|chart| write!(f, "{chart}"))?;
            writeln!(f, "</div></figure>")?;
        }
        writeln!(f, "</div>")
    }

    fn write_scatters(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Overview { runs, columns }, differing) = (&self.overview, self.overview.differing());
        if differing.is_empty() || columns.is_empty() {
            return Ok(());
        }
        write!(f, "<h2>Hyper-parameters</h2>\n<p><label>Each against the <select id=\"metric\">")?;
        for (name, goal) in columns {
            write!(f, "<option>{} {}</option>", extreme(*goal), Escaped(name))?;
        }
        writeln!(f, "</select></label></p>")?;
        for (index, (metric, goal)) in columns.iter().enumerate() {
            writeln!(
                f,
                "<div class=\"charts scatters\"{}>",
                if index > 0 { " hidden" } else { "" }
            )?;
            for name in differing.iter().take(MOST_SCATTERS) {
                let chart = against_hyperparam(runs, name, metric, *goal);
                writeln!(f, "<figure><figcaption>{}</figcaption>{chart}</figure>", Escaped(name))?;
            }
            writeln!(f, "</div>")?;
        }
        match differing.len().saturating_sub(MOST_SCATTERS) {
            0 => Ok(()),
            more => writeln!(f, "<p>{more} more are only in the table.</p>"),
        }
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (title, runs, style) =
            (Escaped(&self.title), &self.overview.runs, include_str!("page.css"));
        let hue =
            |index| format!(".r{index} {{ --hue: {}; }}\n", (250 + index * GOLDEN_ANGLE) % 360);
        let hues = String::from_iter((0..runs.len()).map(hue));
        writeln!(
            f,
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{STYLE}{style}{hues}</style>\n<h1>{title}</h1>\n\
             <p><input type=\"search\" id=\"filter\" placeholder=\"Filter\" aria-label=\"filter the runs\"> \
             <output id=\"count\"></output></p>"
        )?;
        self.write_table(f)?;
        self.write_shared(f)?;
        for fault in self.overview.faults() {
            writeln!(f, "<p class=\"fault\">Warning: {}</p>", Escaped(fault))?;
        }
        self.write_curves(f)?;
        self.write_scatters(f)?;
        let names = Vec::from_iter(runs.iter().map(|run| &run.name));
        let data = json!({ "runs": names, "families": Vec::from_iter(self.families.iter().map(Family::to_json)) });
        writeln!(
            f,
            "<div id=\"values\" hidden></div>\n<script type=\"application/json\" id=\"data\">{}</script>\n\
             <script>\n{}</script>\n</html>",
            data.to_string().replace('<', "\\u003c"),
            include_str!("page.js")
        )
    }
}
