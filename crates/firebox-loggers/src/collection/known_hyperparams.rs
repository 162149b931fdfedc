//! Warns when a resumed run has other hyper-parameters than its checkpoint.
//!
//! A program may log them at several times, and may change one on purpose as it goes. So what is
//! compared is the first value that each process gives to a name. A name counts as added or removed
//! only among those that are given before the run starts.

use std::collections::{BTreeMap, BTreeSet};

use firebox_core::internal::text::printable;
use firebox_core::warning;
use serde::{Deserialize, Serialize};

use crate::{Hyperparam, Hyperparams};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KnownHyperparams {
    first_values: BTreeMap<String, Hyperparam>,
    given_at_start: BTreeSet<String>,
    /// The loaded names that have not been given again.
    #[serde(skip)]
    unchecked: BTreeSet<String>,
    #[serde(skip)]
    is_start_unchecked: bool,
}

impl KnownHyperparams {
    /// For a checkpoint that has only what its loggers kept.
    pub(super) fn from_logged(logged: &Hyperparams) -> Self {
        let first_values = logged.iter().map(|(name, value)| (name.into(), value.clone()));
        Self { first_values: first_values.collect(), ..Self::default() }
    }

    /// Marks these as loaded, so that the values which follow are compared with them.
    pub(super) fn loaded(self) -> Self {
        let unchecked = self.first_values.keys().cloned().collect();
        Self { unchecked, is_start_unchecked: true, ..self }
    }

    pub(super) fn note_start(&mut self, given: &Hyperparams) {
        let names = BTreeSet::from_iter(given.iter().map(|(name, _)| name.to_owned()));
        let mut changes = Vec::new();
        if std::mem::take(&mut self.is_start_unchecked) {
            for name in self.given_at_start.difference(&names) {
                self.unchecked.remove(name);
                changes.extend(differences(name, self.first_values.remove(name).as_ref(), None));
            }
            self.unchecked.extend(names.iter().cloned());
        }
        self.given_at_start = names;
        changes.extend(self.take_on(given));
        warn_of(&changes);
    }

    pub(super) fn note(&mut self, given: &Hyperparams) {
        warn_of(&self.take_on(given));
    }

    fn take_on(&mut self, given: &Hyperparams) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, value) in given.iter() {
            if self.unchecked.remove(name) {
                let saved = self.first_values.remove(name);
                changes.extend(differences(name, saved.as_ref(), Some(value)));
            }
            self.first_values.entry(name.into()).or_insert_with(|| value.clone());
        }
        changes
    }
}

/// One phrase for each leaf that differs. They are compared as text, so NaN is the same as NaN.
fn differences(name: &str, saved: Option<&Hyperparam>, given: Option<&Hyperparam>) -> Vec<String> {
    let [saved, given] = [saved, given].map(|value| {
        let mut leaves = BTreeMap::new();
        value.inspect(|value| value.flatten_into(name, &mut leaves));
        leaves
    });
    let describe = |path: &String| {
        let [was, is] = [&saved, &given].map(|leaves| leaves.get(path).map(ToString::to_string));
        let [was, is] = (was != is).then_some([was, is])?.map(|v| v.unwrap_or("not set".into()));
        Some(printable(&format!("`{path}` was {was} and is {is}")))
    };
    BTreeSet::from_iter(saved.keys().chain(given.keys())).into_iter().filter_map(describe).collect()
}

fn warn_of(changes: &[String]) {
    if !changes.is_empty() {
        warning!("the hyper-parameters differ from the checkpoint's: {}", changes.join("; "));
    }
}
