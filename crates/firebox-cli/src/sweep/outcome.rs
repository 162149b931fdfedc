//! What a sweep prints at its end: the table, the failures and the best trial's command.

use firebox_core::internal::text::printable;
use firebox_journal::setup::command_line;
use firebox_runs::table;

use super::process::OUTPUT;
use super::search::{Place, Search, name_of};
use super::state::State;

impl Search {
    pub(super) fn table(&self, places: &[Place]) -> String {
        let State { rounds, target, trials, .. } = &self.state;
        let keys = self
            .arguments(0, 0)
            .filter_map(|argument| Some(argument.split_once('=')?.0.to_owned()));
        let score = target.as_ref().map_or("score".into(), |target| target.metric.clone());
        let headings =
            ["trial".into(), "status".into()].into_iter().chain(keys).chain([score]).collect();
        let rows = places.iter().map(|&Place { trial, round }| {
            let status = match trials[trial].failure {
                Some(_) => "failed",
                None if round + 1 < rounds.len() => "stopped early",
                None => "finished",
            };
            let values = self
                .arguments(trial, round)
                .filter_map(|it| Some(it.split_once('=')?.1.to_owned()));
            let score = self.score(trial, round).map_or("-".into(), table::value);
            [name_of(trial), status.into()].into_iter().chain(values).chain([score]).collect()
        });
        table::aligned([headings].into_iter().chain(rows))
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = String> {
        self.state.trials.iter().enumerate().filter_map(|(trial, it)| {
            let (why, output) = (it.failure.as_ref()?, self.folder_of(trial).join(OUTPUT));
            Some(printable(&format!(
                "{} has failed: {why} (see {})",
                name_of(trial),
                output.display()
            )))
        })
    }

    /// `None` if no trial has a score that is a number.
    pub(super) fn best_command(&self, places: &[Place]) -> Option<String> {
        let has_number =
            |place: &&Place| self.score(place.trial, place.round).is_some_and(|it| !it.is_nan());
        let &Place { trial, round } = places.iter().find(has_number)?;
        Some(printable(&command_line(self.words(trial, round))))
    }
}
