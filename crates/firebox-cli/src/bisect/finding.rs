//! The comparison of two runs' journals, and whether it can be trusted.

use std::path::{Path, PathBuf};

use firebox_checkpoint::Saved;
use firebox_checkpoint::internal::find_run_folder;
use firebox_core::{Result, bail};
use firebox_journal::compare::Comparison;
use firebox_journal::file::{NAME, Reader};
use firebox_journal::setup::{Difference, Setup};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Agree,
    Part,
    Unknown,
}

pub(super) struct Finding {
    pub(super) sides: [Side; 2],
    pub(super) comparison: Comparison,
    /// Why the journals may hide a difference, such as a gap or damage.
    pub(super) doubts: Vec<String>,
}

pub(super) struct Side {
    /// The path that the user gave.
    pub(super) given: PathBuf,
    pub(super) folder: PathBuf,
    pub(super) iterations: u64,
    /// Its settings where the runs part, or else where the comparison ends.
    pub(super) setup: Option<Setup>,
}

impl Finding {
    pub(super) fn of(paths: [&Path; 2], tolerance: Option<f64>) -> Result<Self> {
        let (mut a, mut b) = (Journal::open(paths[0])?, Journal::open(paths[1])?);
        let comparison = Comparison::of(&mut a.reader, &mut b.reader, tolerance)?;
        let parted = comparison.parting.as_ref().map(|parting| parting.iteration);
        let at = parted.or(comparison.agreed.map(|(_, last)| last)).unwrap_or(u64::MAX);

        let mut doubts = Vec::new();
        let sides = [a.finish(at, &mut doubts)?, b.finish(at, &mut doubts)?];
        match (comparison.gap, comparison.agreed, parted) {
            (Some(gap), ..) => doubts.push(format!("a journal lacks iteration {gap}")),
            (_, None, None) => doubts.push("the journals have no iteration in common".into()),
            (.., None) if !comparison.has_numbers => {
                doubts
                    .push("the journals have no loss or weights: the runs have no learner".into());
            }
            _ => {}
        }
        Ok(Self { sides, comparison, doubts })
    }

    pub(super) fn verdict(&self) -> Verdict {
        match self.comparison.parting {
            Some(_) => Verdict::Part,
            None if self.doubts.is_empty() => Verdict::Agree,
            None => Verdict::Unknown,
        }
    }

    pub(super) fn differences(&self) -> Vec<Difference> {
        let setups = self.sides[0].setup.as_ref().zip(self.sides[1].setup.as_ref());
        setups.map(|(a, b)| a.differences(b)).unwrap_or_default()
    }
}

struct Journal {
    given: PathBuf,
    folder: PathBuf,
    /// The iteration of the newest checkpoint, which a whole journal has.
    saved: u64,
    reader: Reader,
}

impl Journal {
    fn open(given: &Path) -> Result<Self> {
        let folder = find_run_folder(given)?;
        // Read before the journal, which would else seem cut if a live run saved in between.
        let saved = Saved::latest(&folder).map_or(0, |saved| saved.summary().iteration);
        let Some(reader) = Reader::open(&folder)? else {
            bail!("{} has no journal: attach a `Journal`, as `Fit` does", folder.display());
        };
        Ok(Self { given: given.into(), folder, saved, reader })
    }

    fn finish(mut self, iteration: u64, doubts: &mut Vec<String>) -> Result<Side> {
        self.reader.try_for_each(|entry| entry.map(drop))?;
        let Self { given, folder, saved, reader } = self;
        let iterations = reader.last_iteration();
        doubts.extend(reader.damage());
        if iterations < saved {
            let path = folder.join(NAME);
            let path = path.display();
            doubts.push(format!(
                "{path} is cut: it ends at iteration {iterations} of at least {saved}"
            ));
        }
        Ok(Side { setup: Setup::of(&folder, iteration), given, folder, iterations })
    }
}
