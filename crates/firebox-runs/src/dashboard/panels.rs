//! The dashboard's layout, and its panels of text.

use firebox_chart::short;
use firebox_core::internal::status::{Report, Status};
use firebox_core::internal::text::printable;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, LineGauge, Paragraph, Row, Table, TableState, Wrap};

use super::state::{Dashboard, colors, position};
use crate::metrics::{family, is_validation};
use crate::run::Run;
use crate::table;
use crate::wording::{progress, word_for};

const KEYS: [(&str, &str); 8] = [
    ("←→", "metric"),
    ("↑↓", "run"),
    ("space", "hide"),
    ("o", "only/all"),
    ("s", "smooth"),
    ("l", "log"),
    ("w", "warnings"),
    ("q", "quit"),
];
/// A larger terminal gets more charts of about this size.
const CHART: (u16, u16) = (60, 13);
const LATEST_CHECKPOINTS: usize = 4;

impl Dashboard {
    pub fn draw(&self, frame: &mut Frame<'_>) {
        let rows =
            1 + self.runs.all.len().clamp(1, usize::from(frame.area().height / 6).max(1)) as u16;
        let [list, middle, gauge, facts, keys] =
            Layout::vertical([Length(rows), Fill(1), Length(1), Length(3), Length(1)])
                .areas(frame.area());
        let key = |&(key, does): &(&'static str, _)| [key.bold(), format!(" {does}  ").dim()];
        frame.render_widget(Line::from_iter(KEYS.iter().flat_map(key)), keys);
        let Some((index, run)) = self.run() else {
            let waiting = format!("No run in {} yet.", self.runs.folder.display());
            return frame.render_widget(printable(self.fault.as_ref().unwrap_or(&waiting)), list);
        };

        let families = self.families();
        let chosen = position(&families, self.chosen_family.as_ref());
        self.draw_list(frame, list, index, families.get(chosen).map_or("", |name| name));
        if self.shows_warnings {
            let lines = Vec::from_iter(self.warnings(run).into_iter().rev().map(Line::from));
            let block = Block::bordered()
                .title(format!(" warnings of {}, newest first ", printable(&run.name)));
            frame.render_widget(
                Paragraph::new(lines).wrap(Wrap { trim: true }).block(block),
                middle,
            );
        } else {
            let count = |room: u16, size: u16| vec![Fill(1); usize::from(room / size).clamp(1, 3)];
            let rows = Layout::vertical(count(middle.height, CHART.1)).split(middle);
            let cells = rows
                .iter()
                .flat_map(|&row| Layout::horizontal(count(row.width, CHART.0)).split(row).to_vec());
            for (area, index) in cells.zip((chosen..families.len()).chain(0..chosen)) {
                self.draw_chart(
                    frame,
                    area,
                    &families[index],
                    &format!("{}/{}", index + 1, families.len()),
                );
            }
        }
        frame.render_widget(progress_bar(&run.standing.report, index), gauge);
        let facts_of_run = vec![speed(run), checkpoints(run), latest(self.warnings(run))];
        frame.render_widget(Paragraph::new(facts_of_run), facts);
    }

    /// Each run's last values of the chosen chart.
    fn draw_list(&self, frame: &mut Frame<'_>, area: Rect, chosen: usize, name: &str) {
        let rows = self.runs.all.iter().enumerate().map(|(index, run)| {
            let curves = run.curves();
            let last = |of_validation| {
                let mut own = curves
                    .iter()
                    .filter(|(it, _)| family(it) == name && is_validation(it) == of_validation);
                own.next().and_then(|(_, points)| points.last()).map(|point| table::value(point.1))
            };
            let mark = if self.hidden.contains(&run.name) { "○" } else { "●" };
            let mut cells = vec![
                mark.fg(colors(index).0),
                printable(&run.name).into(),
                status(&run.standing.report),
            ];
            cells.extend(
                [Some(progress(&run.standing)), last(false), last(true)]
                    .map(|cell| Span::from(cell.unwrap_or_default())),
            );
            Row::new(cells)
        });
        let runs = format!("run {}/{}", chosen + 1, self.runs.all.len());
        let heading = Row::new(
            ["", &runs, "status", "step", &printable(name), "validation"].map(String::from),
        )
        .dim();
        let longest = self
            .runs
            .all
            .iter()
            .map(|run| Span::from(printable(&run.name)).width())
            .max()
            .unwrap_or(0);
        let names =
            Max(longest.max(runs.len()).min(usize::from(area.width.saturating_sub(56)).max(12))
                as u16);
        let widths = [Length(1), names, Length(13), Length(14), Length(10), Length(10)];
        let table = Table::new(rows, widths)
            .header(heading)
            .highlight_symbol("▶")
            .row_highlight_style(Style::new().bold());
        frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(chosen));
    }

    /// The run's own warnings, what is wrong with its files, and the error that it failed with.
    fn warnings(&self, run: &Run) -> Vec<String> {
        let Report { warnings, reason, status, .. } = &run.standing.report;
        let (failure, faults) = (reason.iter().filter(|_| *status == Status::Failed), run.faults());
        warnings
            .iter()
            .chain(&faults)
            .chain(&self.fault)
            .chain(failure)
            .map(|text| printable(text))
            .collect()
    }
}

fn status(report: &Report) -> Span<'static> {
    let word = word_for(report.status);
    match report.status {
        Status::Running => word.green(),
        Status::Failed | Status::Killed => word.red(),
        _ => word.into(),
    }
}

fn progress_bar(report: &Report, run: usize) -> LineGauge<'static> {
    let epoch = (report.epoch > 0).then(|| format!("epoch {}", report.epoch));
    let left = report.seconds_left.map(|seconds| match seconds as u64 {
        seconds @ ..3600 => format!("{}m{:02}s left", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m left", seconds / 3600, seconds / 60 % 60),
    });
    let label = [epoch, Some(format!("step {}", report.iteration)), left].into_iter().flatten();
    LineGauge::default()
        .label(Vec::from_iter(label).join(", "))
        .ratio(report.progress.unwrap_or(0.0).clamp(0.0, 1.0))
        .filled_symbol("━")
        .filled_style(colors(run).0)
        .unfilled_style(Style::new().dim())
}

fn speed(run: &Run) -> Line<'static> {
    let (report, curves) = (&run.standing.report, run.curves());
    let last = |name: &str| Some(curves.get(name)?.last()?.1);
    let facts = [
        ("rate ", last("lr"), ""),
        ("", report.iterations_per_second, " it/s"),
        ("", report.samples_per_second, " samples/s"),
        ("memory ", report.memory_bytes.map(|bytes| bytes as f64 / 1e6), " MB"),
        ("device ", last("system/device_memory_mb"), " MB"),
        ("CPU ", last("system/cpu_percent"), "%"),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(what, value, unit)| Some(format!("{what}{}{unit}", short(value?, 3))));
    Vec::from_iter(facts).join("   ").into()
}

fn checkpoints(Run { standing, .. }: &Run) -> Line<'static> {
    let (all, best) = (&standing.checkpoints, standing.best_checkpoint);
    let latest = Vec::from_iter(
        all[all.len().saturating_sub(LATEST_CHECKPOINTS)..].iter().map(u64::to_string),
    );
    let best = best
        .zip(standing.goal.as_ref())
        .map(|(at, (by, _))| format!("; best {} at {at}", printable(by)));
    let earlier = if all.len() > latest.len() { "…, " } else { "" };
    match all.len() {
        0 => "no checkpoints".dim().into(),
        _ => format!("checkpoints at {earlier}{}{}", latest.join(", "), best.unwrap_or_default())
            .into(),
    }
}

fn latest(warnings: Vec<String>) -> Line<'static> {
    match &warnings[..] {
        [] => "no warnings".dim().into(),
        [only] => format!("warning: {only}").yellow().into(),
        [.., last] => format!("{} warnings: {last}", warnings.len()).yellow().into(),
    }
}
