//! The page's charts: the curves of each metric, and a metric against a hyper-parameter.

use std::collections::{BTreeMap, BTreeSet};

use firebox_chart::{Axis, Chart, Mark};
use firebox_checkpoint::Goal;
use serde_json::{Value, json};

use crate::metrics::{family, interest, is_validation};
use crate::run::Run;
use crate::series::{Point, thinned};
use crate::wording::{extreme, number, text_of};
use crate::{Summary, table};

const SIZE: (f64, f64) = (400.0, 200.0);
/// The points of all curves together, which share them equally.
const MOST_POINTS: usize = 60_000;
/// The least and the most that one curve is thinned to.
const POINTS_IN_A_CURVE: (usize, usize) = (16, 700);
/// A hyper-parameter whose values differ by more than this factor gets a logarithmic axis.
const WIDE_RATIO: f64 = 20.0;

/// The curves of one chart: a metric of the training and of the validation, in every run.
#[derive(Debug)]
pub(super) struct Family {
    pub(super) name: String,
    curves: Vec<Curve>,
}

#[derive(Debug)]
struct Curve {
    run: usize,
    metric: String,
    points: Vec<Point>,
}

impl Family {
    pub(super) fn all(runs: &[Run]) -> Vec<Self> {
        let each = runs.iter().enumerate();
        let curves = Vec::from_iter(
            each.flat_map(|(run, it)| it.curves().into_iter().map(move |curve| (run, curve))),
        );
        let most =
            (MOST_POINTS / curves.len().max(1)).clamp(POINTS_IN_A_CURVE.0, POINTS_IN_A_CURVE.1);
        let mut families = BTreeMap::<String, Vec<Curve>>::new();
        for (run, (metric, points)) in curves {
            families.entry(family(&metric).into()).or_default().push(Curve {
                run,
                points: thinned(points, most),
                metric,
            });
        }
        let mut all =
            Vec::from_iter(families.into_iter().map(|(name, curves)| Self { name, curves }));
        all.sort_by_cached_key(|family| interest(&family.name));
        all
    }

    /// `None` if it is to be logarithmic and has no value above 0.
    pub(super) fn chart(&self, is_logarithmic: bool) -> Option<Chart> {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let values = match is_logarithmic {
            true => points()
                .any(|point| point.1 > 0.0)
                .then(|| Axis::logarithmic(points().map(|point| point.1)))?,
            false => Axis::linear(points().map(|point| point.1)),
        };
        let mut chart =
            Chart::new(&self.name, SIZE, Axis::linear(points().map(|point| point.0)), values);
        let has_training = self.curves.iter().any(|curve| !is_validation(&curve.metric));
        for Curve { run, metric, points } in &self.curves {
            let dashes = if has_training && is_validation(metric) { " dashed" } else { "" };
            chart.line(&format!("r{run}{dashes}"), points.iter().copied());
            if let [only] = points[..] {
                chart.mark(
                    only,
                    &Mark { class: &format!("mark r{run}"), radius: 3.0, ..Mark::default() },
                );
            }
        }
        Some(chart)
    }

    pub(super) fn to_json(&self) -> Value {
        let short = |value: f64| number(format!("{value:.5e}").parse().unwrap_or(value));
        let curve = |Curve { run, metric, points }: &Curve| {
            let (steps, values): (Vec<_>, Vec<_>) =
                points.iter().map(|it| (it.0 as i64, short(it.1))).unzip();
            json!({ "run": run, "metric": metric, "steps": steps, "values": values })
        };
        self.curves.iter().map(curve).collect()
    }
}

/// A dot for each run: its value of the hyper-parameter `name`, and its best of `metric`.
pub(super) fn against_hyperparam(runs: &[Summary], name: &str, metric: &str, goal: Goal) -> Chart {
    let dots = runs.iter().enumerate();
    let dots = Vec::from_iter(dots.filter_map(|(index, run)| {
        Some((index, run.hyperparams.get(name)?, run.best(metric, goal)?))
    }));
    let (axis, places) = match dots.iter().map(|dot| dot.1.as_f64()).collect::<Option<Vec<_>>>() {
        Some(numbers) => {
            let is_wide = numbers.iter().all(|&it| it > 0.0)
                && numbers.iter().copied().fold(0.0, f64::max)
                    > WIDE_RATIO * numbers.iter().copied().fold(f64::MAX, f64::min);
            let values = numbers.iter().copied();
            (if is_wide { Axis::logarithmic(values) } else { Axis::linear(values) }, numbers)
        }
        None => {
            let texts = Vec::from_iter(BTreeSet::from_iter(dots.iter().map(|dot| text_of(dot.1))));
            let places = dots
                .iter()
                .map(|dot| texts.partition_point(|text| *text < text_of(dot.1)) as f64)
                .collect();
            let range = (-0.5, texts.len() as f64 - 0.5);
            let every = texts.len().div_ceil(20);
            (
                Axis::labelled(range, (0..).map(f64::from).zip(texts).step_by(every).collect()),
                places,
            )
        }
    };
    let description = format!("{} {metric} against {name}", extreme(goal));
    let mut chart =
        Chart::new(&description, SIZE, axis, Axis::linear(dots.iter().map(|dot| dot.2)));
    for (&(index, value, best), x) in dots.iter().zip(places) {
        let title = &format!("{}: {} at {}", runs[index].name, table::value(best), text_of(value));
        chart.mark(
            (x, best),
            &Mark { class: &format!("mark r{index}"), radius: 4.5, title, ..Mark::default() },
        );
    }
    chart
}
