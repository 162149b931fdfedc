use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::discovery::Place;
use crate::files::{Hyperparams, LogFolder};
use crate::series::Point;
use crate::standing::Standing;

/// One run, with all its values.
#[derive(Debug)]
pub(crate) struct Run {
    /// Its path below the folder that was searched.
    pub(crate) name: String,
    /// The searched folder as the user gave it, joined with the name.
    pub(crate) path: PathBuf,
    pub(crate) place: Place,
    logs: Vec<LogFolder>,
    pub(crate) standing: Standing,
}

impl Run {
    /// A run that has read nothing yet.
    pub(crate) fn new(name: String, path: PathBuf, place: Place) -> Self {
        let logs = place.logs.iter().map(|(folder, _)| LogFolder::new(folder)).collect();
        Self { name, path, place, logs, standing: Standing::default() }
    }

    pub(crate) fn refresh(&mut self) {
        self.logs.iter_mut().for_each(LogFolder::refresh);
        self.standing = Standing::of(self.logs.iter(), self.place.checkpoints.as_deref());
        let last_step =
            self.curves().values().filter_map(|it| it.last()).map(|it| it.0 as u64).max();
        self.standing.advance_to(last_step.unwrap_or(0));
    }

    /// All metrics by name. If several formats have one, the first of those that go furthest gives it.
    pub(crate) fn curves(&self) -> BTreeMap<String, &[Point]> {
        let mut all = BTreeMap::<_, &[Point]>::new();
        for (logs, (_, prefix)) in self.logs.iter().zip(&self.place.logs) {
            for (name, points) in logs.curves().into_iter().flatten() {
                let known = all.entry(format!("{prefix}{name}")).or_insert(points);
                if points.last().map(|point| point.0) > known.last().map(|point| point.0) {
                    *known = points;
                }
            }
        }
        all
    }

    pub(crate) fn hyperparams(&self) -> Hyperparams {
        self.logs.iter().rev().flat_map(|logs| logs.hyperparams().clone()).collect()
    }

    /// What is wrong with its files.
    pub(crate) fn faults(&self) -> Vec<String> {
        self.logs.iter().flat_map(LogFolder::faults).chain(&self.standing.faults).cloned().collect()
    }
}
