//! The commands that show runs. They only read files, so a run may be live, killed or copied.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firebox_core::internal::text::printable;
use firebox_core::{Result, ensure};
use firebox_runs::{Goal, Overview, dashboard, page, table};

use crate::html_file::HtmlFile;
use crate::output::complain;

/// Lists the runs below a folder: their status, what differs between them, and their metrics.
///
/// It reads firebox's runs, Lightning's CSV logs and anyone's TensorBoard event files.
#[derive(Debug, clap::Args)]
pub(crate) struct Runs {
    /// The folder to search.
    dir: PathBuf,
    /// Puts the run with the best value of this metric first.
    #[arg(long, value_name = "METRIC")]
    sort: Option<String>,
    /// The lowest value is the best. The default goes by the checkpoints, or else by the metric's name.
    #[arg(long, requires = "sort")]
    lowest: bool,
    /// The highest value is the best.
    #[arg(long, requires = "sort", conflicts_with = "lowest")]
    highest: bool,
    /// Shows this metric instead of the usual three. It can be given several times.
    #[arg(long, value_name = "METRIC")]
    metric: Vec<String>,
    /// Prints one JSON object, with all hyper-parameters and metrics, instead of a table.
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        let mut overview = firebox_runs::Runs::find(&self.dir)?.into_overview();
        warn_of_faults(&overview);
        if !self.metric.is_empty() {
            overview.show(&self.metric)?;
        }
        if let Some(metric) = self.sort.as_ref().filter(|_| !overview.runs.is_empty()) {
            let goal =
                self.lowest.then_some(Goal::Minimize).or(self.highest.then_some(Goal::Maximize));
            overview.sort(metric, goal)?;
        }
        match (self.json, overview.runs.is_empty()) {
            (true, _) => writeln!(out, "{:#}", overview.to_json())?,
            (_, true) => writeln!(out, "{}", no_run_in(&self.dir))?,
            _ => writeln!(out, "{}", table::of_runs(&overview))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Shows the runs below a folder as they go, in the terminal.
#[derive(Debug, clap::Args)]
pub(crate) struct Watch {
    /// The folder to search.
    dir: PathBuf,
}

impl Watch {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let signal = dashboard::watch(firebox_runs::Runs::find(&self.dir)?)?;
        Ok(signal.map_or(ExitCode::SUCCESS, |number| number.saturating_add(128).into()))
    }
}

/// Writes one page with a table and the curves of the runs below a folder. It needs no network.
#[derive(Debug, clap::Args)]
pub(crate) struct Report {
    /// The folder to search.
    dir: PathBuf,
    /// Where the page goes.
    #[arg(long, value_name = "FILE")]
    html: PathBuf,
    /// Shows this metric in the table instead of the usual three. It can be given several times.
    #[arg(long, value_name = "METRIC")]
    metric: Vec<String>,
}

impl Report {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let runs = firebox_runs::Runs::find(&self.dir)?;
        // The page may lie among the runs, but must not take the place of one of their files.
        let is_page = self.html.extension().is_some_and(|it| it == "html" || it == "htm");
        let is_harmless = !self.html.exists() || is_page && !self.html.is_symlink();
        let file =
            HtmlFile::outside(&self.html, Some(&self.dir).filter(|_| !is_harmless).into_iter())?;
        let mut page = page::Page::of(runs);
        ensure!(!page.overview.runs.is_empty(), "{}", no_run_in(&self.dir));
        warn_of_faults(&page.overview);
        if !self.metric.is_empty() {
            page.overview.show(&self.metric)?;
        }
        file.write(&page.to_string()).map(|()| ExitCode::SUCCESS)
    }
}

fn warn_of_faults(overview: &Overview) {
    overview.faults().for_each(|fault| complain(format_args!("warning: {}", printable(fault))));
}

fn no_run_in(dir: &Path) -> String {
    printable(&format!("there is no run in {}", dir.display()))
}
