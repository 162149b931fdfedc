//! Tables for a terminal.

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use firebox_chart::short;
use firebox_core::internal::text::printable;

use crate::Overview;
use crate::wording::{extreme, progress, text_of, word_for};

const LONGEST_VALUE: usize = 32;

/// A line for each run: its status, its progress, the hyper-parameters that differ, and its metrics.
pub fn of_runs(overview: &Overview) -> String {
    let differing = overview.differing();
    let metrics =
        overview.columns.iter().flat_map(|(name, goal)| [name.clone(), extreme(*goal).into()]);
    let headings = ["run", "status", "step"].map(String::from).into_iter();
    let headings = headings.chain(differing.iter().map(|&name| name.clone())).chain(metrics);
    let rows = overview.runs.iter().map(|run| {
        let mut cells =
            vec![run.name.clone(), word_for(run.standing.report.status), progress(&run.standing)];
        let hyperparams =
            differing.iter().map(|&name| run.hyperparams.get(name).map(text_of).map(clipped));
        let values = overview
            .columns
            .iter()
            .flat_map(|(name, goal)| [run.last(name), run.best(name, *goal)]);
        cells.extend(
            hyperparams
                .chain(values.map(|it| it.map(value)))
                .map(|cell| cell.unwrap_or("-".into())),
        );
        cells
    });
    aligned([headings.collect()].into_iter().chain(rows))
}

/// A metric's value, to four significant digits.
pub fn value(value: f64) -> String {
    short(value, 4)
}

/// `rows` in columns. Their text cannot steer the terminal.
pub fn aligned(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    table.add_rows(
        rows.into_iter().map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn clipped(text: String) -> String {
    match text.char_indices().nth_back(LONGEST_VALUE - 1).filter(|&(at, _)| at > 0) {
        // Paths differ at their ends.
        Some((at, _)) => format!("…{}", &text[at..]),
        None => text,
    }
}
