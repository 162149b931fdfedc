//! What the table and the page say of each run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use firebox_checkpoint::Goal;
use firebox_core::internal::near::did_you_mean;
use firebox_core::internal::status::Status;
use firebox_core::{Result, bail};
use serde_json::{Value, json};

use crate::metrics::{interest, is_bookkeeping, usual_goal};
use crate::run::Run;
use crate::series::Point;
use crate::standing::Standing;
use crate::wording::{number, text_of, word_for};

/// How many metrics are shown by default. More would not fit a terminal.
const MAIN_METRICS: usize = 3;

/// One run, with the last and the extreme values of each metric and not its curves.
#[derive(Debug)]
pub struct Summary {
    pub(crate) name: String,
    path: PathBuf,
    pub(crate) standing: Standing,
    pub(crate) hyperparams: BTreeMap<String, Value>,
    metrics: BTreeMap<String, Extremes>,
    pub(crate) faults: Vec<String>,
}

/// The least and the greatest are NaN only if all values are.
#[derive(Clone, Copy, Debug)]
struct Extremes {
    last: f64,
    min: f64,
    max: f64,
}

impl Summary {
    pub(crate) fn of(run: &Run) -> Self {
        let extremes = |points: &[Point]| {
            let none = Extremes { last: f64::NAN, min: f64::NAN, max: f64::NAN };
            points.iter().fold(none, |all, &(_, last)| Extremes {
                last,
                min: all.min.min(last),
                max: all.max.max(last),
            })
        };
        Self {
            name: run.name.clone(),
            path: run.path.clone(),
            standing: run.standing.clone(),
            hyperparams: run.hyperparams(),
            metrics: run
                .curves()
                .into_iter()
                .map(|(name, points)| (name, extremes(points)))
                .collect(),
            faults: run.faults(),
        }
    }

    pub(crate) fn last(&self, metric: &str) -> Option<f64> {
        Some(self.metrics.get(metric)?.last)
    }

    pub fn best(&self, metric: &str, goal: Goal) -> Option<f64> {
        let extremes = self.metrics.get(metric)?;
        Some(if goal == Goal::Minimize { extremes.min } else { extremes.max })
    }

    /// Its status, if that says that it has not reached its end.
    pub fn cut_short(&self) -> Option<String> {
        let status = self.standing.report.status;
        let has_ended = matches!(status, Status::Finished | Status::StoppedEarly | Status::Unknown);
        (!has_ended).then(|| word_for(status))
    }

    /// What its checkpoints are ranked by.
    pub fn goal(&self) -> Option<&(String, Goal)> {
        self.standing.goal.as_ref()
    }

    fn to_json(&self) -> Value {
        let report = &self.standing.report;
        let metric = |(name, it): (&String, &Extremes)| {
            (
                name.clone(),
                json!({ "last": number(it.last), "min": number(it.min), "max": number(it.max) }),
            )
        };
        json!({
            "path": self.path.to_string_lossy(),
            "name": self.name,
            "status": report.status,
            "reason": report.reason,
            "step": report.iteration,
            "progress": report.progress,
            "hparams": self.hyperparams,
            "metrics": Value::from_iter(self.metrics.iter().map(metric)),
            "checkpoints": self.standing.checkpoints,
            "warnings": self.faults,
        })
    }
}

/// The summaries of all runs, and the metrics to show of them.
#[derive(Debug)]
pub struct Overview {
    pub runs: Vec<Summary>,
    /// The metrics to show, each with its goal.
    pub(crate) columns: Vec<(String, Goal)>,
}

impl Overview {
    pub(crate) fn new(runs: Vec<Summary>) -> Self {
        let mut overview = Self { runs, columns: Vec::new() };
        let ranked = overview.runs.iter().filter_map(|run| Some(&run.goal()?.0));
        let mut names =
            Vec::from_iter(overview.names().into_iter().filter(|name| !is_bookkeeping(name)));
        let count = |name: &String| {
            overview.runs.iter().filter(|run| run.metrics.contains_key(name)).count()
        };
        names.sort_by_cached_key(|&name| {
            (!ranked.clone().any(|it| it == name), usize::MAX - count(name), interest(name))
        });
        overview.columns = names
            .into_iter()
            .take(MAIN_METRICS)
            .map(|name| (name.clone(), overview.goal(name)))
            .collect();
        overview
    }

    /// Shows these metrics in the place of the usual ones.
    pub fn show(&mut self, metrics: &[String]) -> Result<()> {
        metrics.iter().try_for_each(|metric| self.check(metric))?;
        self.columns = metrics.iter().map(|metric| (metric.clone(), self.goal(metric))).collect();
        Ok(())
    }

    /// Puts the run with the best value first, and those without one last.
    pub fn sort(&mut self, metric: &str, goal: Option<Goal>) -> Result<()> {
        self.check(metric)?;
        let goal = goal.unwrap_or_else(|| self.goal(metric));
        let badness = |run: &Summary| {
            let best = run.best(metric, goal).filter(|best| !best.is_nan());
            best.map_or(f64::NAN, |best| if goal == Goal::Minimize { best } else { -best })
        };
        self.runs.sort_by(|a, b| badness(a).total_cmp(&badness(b)));
        self.columns.retain(|(name, _)| name != metric);
        self.columns.insert(0, (metric.into(), goal));
        Ok(())
    }

    /// Fails, suggesting similar names, unless a run has `metric`.
    pub fn check(&self, metric: &str) -> Result<()> {
        let names = self.names();
        if names.iter().any(|name| *name == metric) {
            return Ok(());
        }
        match did_you_mean(metric, names.iter().map(|name| name.as_str())) {
            hint if hint.is_empty() => bail!(
                "no run has the metric `{metric}`; there are {:?}",
                Vec::from_iter(names.iter().take(20))
            ),
            hint => bail!("no run has the metric `{metric}`{hint}"),
        }
    }

    pub fn to_json(&self) -> Value {
        let runs = Vec::from_iter(self.runs.iter().map(Summary::to_json));
        json!({ "version": 1, "runs": runs, "differing_hparams": self.differing() })
    }

    /// What is wrong with the runs' files.
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        self.runs.iter().flat_map(|run| &run.faults)
    }

    /// The hyper-parameters that have several values. One that only repeats the run's folder is left out.
    pub(crate) fn differing(&self) -> Vec<&String> {
        let differs = |name: &&String| {
            let mut values =
                self.runs.iter().filter_map(|run| Some((run, run.hyperparams.get(*name)?)));
            let is_folder = |(run, value): (&Summary, &Value)| {
                let own = run.name.rsplit(['/', '\\']).next().unwrap_or_default();
                value
                    .as_str()
                    .is_some_and(|text| text.trim_end_matches('/').ends_with(&format!("/{own}")))
            };
            let texts = BTreeSet::from_iter(values.clone().map(|(_, value)| text_of(value)));
            texts.len() > 1 && !values.all(is_folder)
        };
        let names = BTreeSet::from_iter(self.runs.iter().flat_map(|run| run.hyperparams.keys()));
        names.into_iter().filter(differs).collect()
    }

    /// The hyper-parameters that every run has, with one value.
    pub(crate) fn shared(&self) -> impl Iterator<Item = (&String, &Value)> {
        let first = self.runs.iter().take(1).flat_map(|run| &run.hyperparams);
        first.filter(|&(name, value)| {
            self.runs.iter().all(|run| run.hyperparams.get(name) == Some(value))
        })
    }

    fn names(&self) -> BTreeSet<&String> {
        self.runs.iter().flat_map(|run| run.metrics.keys()).collect()
    }

    fn goal(&self, metric: &str) -> Goal {
        let ranked = self.runs.iter().filter_map(Summary::goal).find(|(name, _)| name == metric);
        ranked.map_or_else(|| usual_goal(metric), |(_, goal)| *goal)
    }
}
