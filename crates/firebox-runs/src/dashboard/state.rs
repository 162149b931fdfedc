//! What the dashboard shows, and how the keys change that.

use std::collections::BTreeSet;

use firebox_core::internal::status::Status;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;

use crate::Runs;
use crate::metrics::{family, interest};
use crate::run::Run;

/// How much of itself the moving average keeps at each point.
pub(super) const SMOOTHINGS: [f64; 4] = [0.0, 0.6, 0.9, 0.99];
/// The terminal's own colours, which suit its background. The bright one is for the validation.
const COLORS: [(Color, Color); 6] = [
    (Color::Blue, Color::LightBlue),
    (Color::Yellow, Color::LightYellow),
    (Color::Green, Color::LightGreen),
    (Color::Magenta, Color::LightMagenta),
    (Color::Cyan, Color::LightCyan),
    (Color::Red, Color::LightRed),
];

#[derive(Debug)]
pub struct Dashboard {
    pub(super) runs: Runs,
    /// Choices go by names, since runs and metrics come and go.
    chosen_run: Option<String>,
    pub(super) chosen_family: Option<String>,
    pub(super) hidden: BTreeSet<String>,
    /// An index into `SMOOTHINGS`.
    pub(super) smoothing: usize,
    pub(super) is_logarithmic: bool,
    pub(super) shows_warnings: bool,
    /// Why the folder could not be searched the last time.
    pub(super) fault: Option<String>,
}

impl Dashboard {
    pub fn new(mut runs: Runs) -> Self {
        runs.refresh();
        let is_live = |run: &&Run| run.standing.report.status == Status::Running;
        Self {
            chosen_run: runs.all.iter().find(is_live).map(|run| run.name.clone()),
            runs,
            chosen_family: None,
            hidden: BTreeSet::new(),
            smoothing: 0,
            is_logarithmic: false,
            shows_warnings: false,
            fault: None,
        }
    }

    /// Looks for new runs, and reads what is new in all.
    pub fn refresh(&mut self) {
        self.fault = self.runs.find_again().err().map(|error| error.to_string());
        self.runs.refresh();
    }

    pub fn press(&mut self, key: KeyCode) {
        let names = Vec::from_iter(self.runs.all.iter().map(|run| run.name.clone()));
        let chosen = self.run().map(|(_, run)| run.name.clone());
        match key {
            KeyCode::Up | KeyCode::Char('k') => {
                self.chosen_run = step(&names, self.chosen_run.as_ref(), -1)
            }
            KeyCode::Down | KeyCode::Char('j') => {
                self.chosen_run = step(&names, self.chosen_run.as_ref(), 1)
            }
            KeyCode::Left | KeyCode::BackTab => {
                self.chosen_family = step(&self.families(), self.chosen_family.as_ref(), -1)
            }
            KeyCode::Right | KeyCode::Tab => {
                self.chosen_family = step(&self.families(), self.chosen_family.as_ref(), 1)
            }
            KeyCode::Char(' ') => self.hidden = &self.hidden ^ &chosen.into_iter().collect(),
            KeyCode::Char('o') if self.hidden.is_empty() => {
                self.hidden =
                    names.into_iter().filter(|name| Some(name) != chosen.as_ref()).collect();
            }
            KeyCode::Char('o') => self.hidden.clear(),
            KeyCode::Char('s') => self.smoothing = (self.smoothing + 1) % SMOOTHINGS.len(),
            KeyCode::Char('l') => self.is_logarithmic ^= true,
            KeyCode::Char('w') => self.shows_warnings ^= true,
            _ => {}
        }
    }

    /// The chosen run, with its index.
    pub(super) fn run(&self) -> Option<(usize, &Run)> {
        let mut all = self.runs.all.iter().enumerate();
        all.clone().find(|(_, run)| Some(&run.name) == self.chosen_run.as_ref()).or(all.next())
    }

    pub(super) fn shown_runs(&self) -> impl Iterator<Item = (usize, &Run)> {
        self.runs.all.iter().enumerate().filter(|(_, run)| !self.hidden.contains(&run.name))
    }

    /// The name of each chart.
    pub(super) fn families(&self) -> Vec<String> {
        let metrics = self.runs.all.iter().flat_map(|run| run.curves().into_keys());
        let mut names =
            Vec::from_iter(BTreeSet::from_iter(metrics.map(|name| family(&name).to_owned())));
        names.sort_by_cached_key(|name| interest(name));
        names
    }
}

/// The index of `chosen`, or else of the first.
pub(super) fn position(all: &[String], chosen: Option<&String>) -> usize {
    all.iter().position(|name| Some(name) == chosen).unwrap_or(0)
}

/// The neighbour of `chosen`. After the last comes the first.
fn step(all: &[String], chosen: Option<&String>, by: isize) -> Option<String> {
    let index =
        (position(all, chosen) + all.len()).checked_add_signed(by)?.checked_rem(all.len())?;
    all.get(index).cloned()
}

/// The colours of a run's training and of its validation.
pub(super) fn colors(run: usize) -> (Color, Color) {
    COLORS[run % COLORS.len()]
}
