//! All that a run leaves in its folder and that a resume must not change.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use firebox::checkpoint::{Saved, read_weights};
use firebox::{HostTensor, Record, Tensors};

use crate::event_files::tensorboard_values;

#[derive(Debug, PartialEq)]
pub(crate) struct Ending {
    pub(crate) iteration: u64,
    pub(crate) stopped: Option<String>,
    pub(crate) metrics: BTreeMap<String, f64>,
    /// For each rank, the user's state and that of the attachments.
    states: Vec<Vec<Record>>,
    best: Option<Tensors<HostTensor>>,
    csv: String,
    pub(crate) json_lines: String,
    tensorboard: Vec<(i64, String, f32)>,
}

impl Ending {
    pub(crate) fn of(run: &Path) -> Self {
        let saved = Saved::latest(run).unwrap();
        let summary = saved.summary().clone();
        let logs = logs(run);
        let read = |name| fs::read_to_string(logs.join(name)).unwrap();
        let best = run.join("best.safetensors");
        Self {
            iteration: summary.iteration,
            stopped: summary.stopped,
            metrics: summary.metrics,
            states: saved.read().unwrap().iter().map(states).collect(),
            best: best.exists().then(|| read_weights(best).unwrap()),
            csv: read("metrics.csv"),
            json_lines: read("metrics.jsonl"),
            tensorboard: tensorboard_scalars(&logs),
        }
    }

    /// Like `assert_eq!`, but shows only the first part that differs.
    #[track_caller]
    pub(crate) fn assert_is(&self, expected: &Self, case: &str) {
        assert!(!expected.tensorboard.is_empty(), "{case}: nothing was logged");
        assert_eq!(self.json_lines, expected.json_lines, "{case}");
        assert_eq!(self.csv, expected.csv, "{case}");
        assert_eq!(self.tensorboard, expected.tensorboard, "{case}");
        for (state, expected) in self.states.concat().iter().zip(&expected.states.concat()) {
            assert_eq!(state, expected, "{case}");
        }
        assert_eq!(self, expected, "{case}");
    }
}

/// The others hold times, folders' identities or revisions, and show in what the run does.
fn states(rank: &Record) -> Vec<Record> {
    let is_repeatable =
        |name: &str| ["measure", "epoch outputs"].iter().any(|kind| name.starts_with(kind));
    let attachments = rank.child("attachments").unwrap().children().iter();
    let attachments = attachments.filter(|(name, _)| is_repeatable(name)).map(|(_, state)| state);
    attachments.chain([rank.child("user").unwrap()]).cloned().collect()
}

/// The newest version. A run that is killed before its first checkpoint leaves one without rows.
fn logs(run: &Path) -> PathBuf {
    let mut versions = sorted_paths(&run.join("logs"));
    let newest = versions.pop().unwrap();
    for earlier in versions {
        let rows = fs::read_to_string(earlier.join("metrics.jsonl")).unwrap_or_default();
        assert_eq!(rows, "", "the rows are spread over several versions");
    }
    newest
}

fn sorted_paths(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()));
    paths.sort();
    paths
}

fn tensorboard_scalars(logs: &Path) -> Vec<(i64, String, f32)> {
    let values = tensorboard_values(logs).into_iter();
    values.filter_map(|(step, tag, scalar)| Some((step, tag, scalar?))).collect()
}
