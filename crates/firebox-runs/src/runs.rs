use std::collections::HashMap;
use std::path::{Path, PathBuf};

use firebox_core::{Context, Result};
use rayon::prelude::*;

use crate::discovery::places;
use crate::run::Run;
use crate::{Overview, Summary};

/// The runs at or below a folder, in the order of their names.
#[derive(Debug)]
pub struct Runs {
    /// As it was given.
    pub(crate) folder: PathBuf,
    pub(crate) all: Vec<Run>,
}

impl Runs {
    /// Finds them, and reads nothing yet.
    pub fn find(folder: &Path) -> Result<Self> {
        let mut runs = Self { folder: folder.into(), all: Vec::new() };
        runs.find_again().map(|()| runs)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Reads one run after another on each core, and keeps only their summaries.
    pub fn into_overview(self) -> Overview {
        let summarise = |mut run: Run| {
            run.refresh();
            Summary::of(&run)
        };
        Overview::new(self.all.into_par_iter().map(summarise).collect())
    }

    /// Keeps what has been read of the runs that are still the same.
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
