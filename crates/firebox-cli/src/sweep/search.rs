//! Runs the trials round by round. After each round but the last, only the best go on.

use std::path::PathBuf;
use std::time::Duration;

use firebox_core::internal::text::printable;
use firebox_core::{Result, bail};
use firebox_journal::Number;
use firebox_journal::setup::command_line;
use firebox_runs::{Goal, Runs, Summary, table};

use super::process::Process;
use super::state::{Folder, State, Target};
use crate::output::complain;

const POLL: Duration = Duration::from_millis(10);
const USUAL_METRIC: &str = "val/loss";

pub(super) struct Search {
    pub(super) folder: Folder,
    pub(super) state: State,
    pub(super) out_key: String,
    pub(super) jobs: usize,
    /// After each round, one trial in so many goes on.
    pub(super) factor: usize,
}

/// A trial, and the last round that it entered.
pub(super) struct Place {
    pub(super) trial: usize,
    pub(super) round: usize,
}

impl Search {
    /// Returns all trials, the best first.
    pub(super) fn run(&mut self) -> Result<Vec<Place>> {
        let (mut entrants, mut left_behind) =
            (Vec::from_iter(0..self.state.trials.len()), Vec::new());
        for round in 0..self.state.rounds.len() {
            self.run_round(round, &entrants)?;
            let badness = |trial: usize| {
                let sign = if self.state.target.as_ref().is_some_and(|it| it.maximize) {
                    -1.0
                } else {
                    1.0
                };
                self.score(trial, round)
                    .filter(|score| !score.is_nan())
                    .map_or(f64::NAN, |score| sign * score)
            };
            entrants.sort_by(|&a, &b| badness(a).total_cmp(&badness(b)).then(a.cmp(&b)));
            let scored = entrants.iter().filter(|&&trial| !badness(trial).is_nan()).count();
            let is_last = round + 1 == self.state.rounds.len();
            let going_on =
                if is_last { 0 } else { entrants.len().div_ceil(self.factor).min(scored) };
            left_behind.splice(..0, entrants.drain(going_on..).map(|trial| Place { trial, round }));
        }
        // Failed trials come last, however far they got.
        left_behind.sort_by_key(|place| self.state.trials[place.trial].failure.is_some());
        Ok(left_behind)
    }

    fn run_round(&mut self, round: usize, entrants: &[usize]) -> Result<()> {
        let mut waiting = Vec::from_iter(
            entrants.iter().copied().filter(|&it| self.score(it, round).is_none()).rev(),
        );
        let mut running = Vec::new();
        while !waiting.is_empty() || !running.is_empty() {
            while running.len() < self.jobs
                && let Some(trial) = waiting.pop()
            {
                running
                    .push((trial, Process::new(self.words(trial, round), &self.folder_of(trial))));
            }
            for index in (0..running.len()).rev() {
                if let Some(ended) = running[index].1.poll()? {
                    let (trial, process) = running.remove(index);
                    let score = ended.and_then(|()| {
                        self.read_score(trial, &process).map_err(|error| error.to_string())
                    });
                    self.finish(trial, round, score)?;
                }
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn finish(
        &mut self,
        trial: usize,
        round: usize,
        score: Result<(Target, f64), String>,
    ) -> Result<()> {
        let news = match score {
            Ok((target, score)) => {
                self.state.trials[trial].scores.push(Number(score));
                let news = format!("{} {}", target.metric, table::value(score));
                self.state.target = Some(target);
                self.folder.save(&self.state).map(|()| news)?
            }
            Err(why) => format!("failed: {}", self.state.trials[trial].failure.insert(why)),
        };
        let settings = command_line(self.arguments(trial, round));
        complain(printable(&format!("{} {settings}: {news}", name_of(trial))));
        Ok(())
    }

    /// The metric that counts, and the mean of its best value over the trial's runs.
    fn read_score(&self, trial: usize, process: &Process) -> Result<(Target, f64)> {
        let runs = Runs::find(&self.folder_of(trial))?;
        let overview = runs.without_restarted(&process.earlier_logs).into_overview();
        if overview.runs.is_empty() {
            bail!("it has left no logs in its folder, which it must take from `{}=`", self.out_key);
        }
        if let Some(status) = overview.runs.iter().find_map(Summary::cut_short) {
            bail!("it has exited with 0, but its run's status is `{status}`");
        }
        let target = self.state.target.clone().unwrap_or_else(|| {
            match overview.runs.iter().find_map(Summary::goal) {
                Some((metric, goal)) => {
                    Target { metric: metric.clone(), maximize: *goal == Goal::Maximize }
                }
                None => Target { metric: USUAL_METRIC.into(), maximize: false },
            }
        });
        overview.check(&target.metric)?;
        let goal = if target.maximize { Goal::Maximize } else { Goal::Minimize };
        let scores =
            Vec::from_iter(overview.runs.iter().filter_map(|run| run.best(&target.metric, goal)));
        Ok((target, scores.iter().sum::<f64>() / scores.len() as f64))
    }

    pub(super) fn score(&self, trial: usize, round: usize) -> Option<f64> {
        Some(self.state.trials[trial].scores.get(round)?.0)
    }

    pub(super) fn folder_of(&self, trial: usize) -> PathBuf {
        self.folder.path.join(name_of(trial))
    }

    /// The `key=value` arguments that set a trial apart: its settings and its limit.
    pub(super) fn arguments(&self, trial: usize, round: usize) -> impl Iterator<Item = String> {
        let settings = self.state.trials[trial].settings.iter();
        settings
            .map(|(key, value)| format!("{key}={value}"))
            .chain(self.state.rounds[round].clone())
    }

    /// The whole command line.
    pub(super) fn words(&self, trial: usize, round: usize) -> Vec<String> {
        let out = format!("{}={}", self.out_key, self.folder_of(trial).display());
        self.state
            .command
            .iter()
            .cloned()
            .chain(self.arguments(trial, round))
            .chain([out])
            .collect()
    }
}

pub(super) fn name_of(trial: usize) -> String {
    format!("trial-{:03}", trial + 1)
}
