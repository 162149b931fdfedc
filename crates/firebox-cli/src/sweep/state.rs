//! `sweep.json`: the trials, and what each has scored so far.
//!
//! All that a sweep decides follows from the scores, so it decides the same after a kill. A failure is not
//! kept, so that trial is tried again at the next start.
//!
//! This is a stored format: fields may be added with a default, but never changed.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use firebox_core::internal::file::replace;
use firebox_core::{Context, Error, Result, bail, ensure};
use firebox_journal::Number;
use firebox_runs::Runs;
use serde::{Deserialize, Serialize};

use super::space::Settings;

const FILE: &str = "sweep.json";
const LOCK: &str = ".firebox-sweep";
const VERSION: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct State {
    version: u64,
    pub(super) command: Vec<String>,
    /// For each round, the argument that limits it, if any.
    pub(super) rounds: Vec<Option<String>>,
    /// `None` until a trial has shown what its run is ranked by.
    pub(super) target: Option<Target>,
    pub(super) trials: Vec<Trial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) metric: String,
    pub(super) maximize: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    pub(super) settings: Settings,
    /// The best value at the end of each round that it has been through.
    pub(super) scores: Vec<Number>,
    #[serde(skip)]
    pub(super) failure: Option<String>,
}

/// A sweep's folder, locked for as long as this lives.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    _lock: File,
}

impl State {
    pub(super) fn new(
        command: Vec<String>,
        rounds: Vec<Option<String>>,
        target: Option<Target>,
        trials: Vec<Settings>,
    ) -> Self {
        let trial = |settings| Trial { settings, scores: Vec::new(), failure: None };
        Self {
            version: VERSION,
            command,
            rounds,
            target,
            trials: trials.into_iter().map(trial).collect(),
        }
    }

    /// Takes over the scores of `stored`, which must be this sweep with as many trials or fewer.
    fn go_on_from(&mut self, stored: Self, has_runs: bool) -> Result<()> {
        ensure!(stored.version <= VERSION, "sweep format {} needs a newer firebox", stored.version);
        // While no trial has left anything, the user may correct any part of the call.
        let has_scores = stored.trials.iter().any(|trial| !trial.scores.is_empty());
        if !has_runs && !has_scores {
            return Ok(());
        }
        let are_same = stored.trials.len() <= self.trials.len()
            && stored
                .trials
                .iter()
                .zip(&self.trials)
                .all(|(then, now)| then.settings == now.settings);
        let differences = [
            (stored.command != self.command, "another command"),
            (!are_same, "other trials"),
            (stored.rounds != self.rounds, "other rounds"),
            (has_scores && self.target.is_some() && stored.target != self.target, "another metric"),
        ];
        if let Some((_, what)) = differences.into_iter().find(|&(differs, _)| differs) {
            bail!(
                "it is of a sweep with {what}; start that again as it was, or choose another folder"
            );
        }
        self.target = self.target.take().or(stored.target.filter(|_| has_scores));
        self.trials.iter_mut().zip(stored.trials).for_each(|(now, then)| *now = then);
        Ok(())
    }
}

impl Folder {
    /// Gives `state` what an earlier start has scored.
    pub(super) fn open(path: &Path, state: &mut State) -> Result<Self> {
        let lock = std::fs::create_dir_all(path).and_then(|()| File::create(path.join(LOCK)));
        let lock = lock.context(|| format!("cannot write in {}", path.display()))?;
        ensure!(
            !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
            "another sweep is running in {}",
            path.display()
        );
        let (folder, file) = (Self { path: path.into(), _lock: lock }, path.join(FILE));
        let has_runs = !Runs::find(path)?.is_empty();
        let resumed = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(
                    !has_runs,
                    "{} holds runs of no sweep: choose another folder",
                    path.display()
                );
                Ok(())
            }
            bytes => serde_json::from_slice(&bytes?)
                .map_err(Error::new)
                .and_then(|it| state.go_on_from(it, has_runs)),
        };
        resumed.context(|| format!("cannot go on from {}", file.display()))?;
        folder.save(state).map(|()| folder)
    }

    pub(super) fn save(&self, state: &State) -> Result<()> {
        replace(&self.path.join(FILE), |file| {
            serde_json::to_writer_pretty(file, state).map_err(Error::new)
        })
    }
}
