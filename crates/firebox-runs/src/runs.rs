use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use firebox_core::{Context, Result};
use rayon::prelude::*;

use crate::discovery::{places, versioned};
use crate::run::Run;
use crate::{Overview, Summary};

/// The runs at or below a folder, in the order of their names.
#[derive(Debug)]
pub struct Runs {
    /// The folder that is searched, as the user gave it.
    pub(crate) folder: PathBuf,
    pub(crate) all: Vec<Run>,
}

impl Runs {
    /// Finds the runs, and reads none of their logs yet.
    pub fn find(folder: &Path) -> Result<Self> {
        let mut runs = Self { folder: folder.into(), all: Vec::new() };
        runs.find_again().map(|()| runs)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The folders that hold the runs' logs.
    pub fn log_folders(&self) -> HashSet<PathBuf> {
        self.all.iter().flat_map(|run| &run.place.logs).map(|(folder, _)| folder.clone()).collect()
    }

    /// Leaves out the runs that a program has begun anew since `earlier` were the [log
    /// folders](Self::log_folders). Those have no checkpoints, and a new `version_N` beside theirs.
    #[must_use]
    pub fn without_restarted(mut self, earlier: &HashSet<PathBuf>) -> Self {
        let now = self.log_folders();
        let renewed =
            HashSet::<_>::from_iter(now.difference(earlier).filter_map(|it| versioned(it)));
        let is_restarted = |folder: &PathBuf| {
            earlier.contains(folder) && versioned(folder).is_some_and(|it| renewed.contains(it))
        };
        self.all.retain(|Run { place, .. }| {
            place.checkpoints.is_some()
                || !place.logs.iter().all(|(folder, _)| is_restarted(folder))
        });
        self
    }

    /// Reads one run after another on each core, and keeps only their summaries.
    pub fn into_overview(self) -> Overview {
        let summarise = |mut run: Run| {
            run.refresh();
            Summary::of(&run)
        };
        Overview::new(self.all.into_par_iter().map(summarise).collect())
    }

    /// Searches the folder again. A run whose folders are the same keeps what it has read.
    pub(crate) fn find_again(&mut self) -> Result<()> {
        let folder = &self.folder;
        let root = folder.canonicalize().context(|| format!("cannot open {}", folder.display()))?;
        let found = places(&root)?;
        let mut known =
            HashMap::<_, _>::from_iter(self.all.drain(..).map(|run| (run.place.path.clone(), run)));
        for place in found {
            let below = place.path.strip_prefix(&root).unwrap_or(&place.path);
            let (name, path) = match below.as_os_str().is_empty() {
                true => (root.file_name().unwrap_or(root.as_os_str()), folder.clone()),
                false => (below.as_os_str(), folder.join(below)),
            };
            let (name, same) = (
                name.to_string_lossy().into(),
                known.remove(&place.path).filter(|run| run.place == place),
            );
            self.all.push(same.unwrap_or_else(|| Run::new(name, path, place)));
        }
        Ok(())
    }

    /// Reads what is new.
    pub(crate) fn refresh(&mut self) {
        self.all.par_iter_mut().for_each(Run::refresh);
    }
}
