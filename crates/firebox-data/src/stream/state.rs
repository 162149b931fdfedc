//! What a checkpoint keeps of a stream, and how a resume checks the shards against it.
//!
//! Reading a whole corpus to compare it would take longer than many a run. So a shard with the same
//! [stamp](Stamp) counts as the same, and only one with another is read again, as far as the saved
//! run had read it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use firebox_core::internal::text::printable;
use firebox_core::{Persist, Record, Result, bail, ensure, warning};
use serde::{Deserialize, Serialize};

use super::cursor::{Counts, Progress};
use super::files::listing::some_of;
use super::files::records::Options;
use super::files::shard::{Seen, Shard, Stamp, stem};
use super::stage::misfit;

const VERSION: u32 = 1;

/// One corpus of a stream, without the type of its records.
#[derive(Clone)]
pub(crate) struct SourceFiles {
    pub(crate) name: String,
    pub(crate) shards: Arc<[Arc<Shard>]>,
    pub(crate) options: Options,
    /// `Records::survey` for the type of the records.
    pub(crate) survey: fn(&Arc<Shard>, &Options, u64) -> Result<Seen>,
}

#[derive(Serialize, Deserialize)]
struct SavedShard {
    name: String,
    stamp: Stamp,
    seen: Seen,
}

/// The progress up to the latest batch that the engine has taken. Monitors share it.
#[derive(Clone, Debug)]
pub(crate) struct SharedProgress(Arc<Mutex<Progress>>);

impl SharedProgress {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct State {
    pub(crate) sources: Vec<SourceFiles>,
    pub(crate) progress: SharedProgress,
    /// Whether the progress is that of a checkpoint, and the stream has not been opened since.
    pub(crate) is_loaded: bool,
}

impl State {
    pub(crate) fn new(sources: Vec<SourceFiles>) -> Self {
        let counts = vec![Counts::default(); sources.len()];
        let progress = Arc::new(Mutex::new(Progress { counts, ..Progress::default() }));
        Self { sources, progress: SharedProgress(progress), is_loaded: false }
    }
}

impl Persist for State {
    fn save(&self) -> Result<Record> {
        let save = |shard: &Arc<Shard>| SavedShard {
            name: shard.name.clone(),
            stamp: shard.stamp,
            seen: shard.seen(),
        };
        let shards =
            self.sources.iter().map(|source| Vec::from_iter(source.shards.iter().map(save)));
        Record::new()
            .with("version", &VERSION)?
            .with("progress", &*self.progress.lock())?
            .with("shards", &Vec::from_iter(shards))
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        let version: u32 = record.get("version")?;
        ensure!(version == VERSION, "the stream was saved in version {version}: update firebox");
        let progress: Progress = record.get("progress")?;
        ensure!(progress.is_in_range(), "the saved position is damaged: a count is too large");
        let saved: Vec<Vec<SavedShard>> = record.get("shards")?;
        if [saved.len(), progress.counts.len()] != [self.sources.len(); 2] {
            return Err(misfit());
        }
        for (source, saved) in self.sources.iter().zip(&saved) {
            source.compare_names(saved)?;
            source.compare_contents(saved)?;
        }
        for (source, saved) in self.sources.iter().zip(saved) {
            source.shards.iter().zip(saved).for_each(|(shard, saved)| shard.note(saved.seen));
        }
        (*self.progress.lock(), self.is_loaded) = (progress, true);
        Ok(())
    }
}

/// How a shard compares with the one that was saved.
#[derive(PartialEq)]
enum Likeness {
    Same,
    /// All that can be compared is the same, but the file has been written since.
    Likely,
    /// Its size or samples differ. It has the records that were read, but the rest may differ.
    Unknown,
    Changed,
}

impl SourceFiles {
    fn compare_names(&self, saved: &[SavedShard]) -> Result<()> {
        // A corpus of one file may be renamed, as a folder may.
        if saved.len() == 1 && self.shards.len() == 1 {
            return Ok(());
        }
        let mut missing = BTreeMap::from_iter(saved.iter().map(|old| (stem(&old.name), &old.name)));
        let added = self.shards.iter().filter(|shard| missing.remove(stem(&shard.name)).is_none());
        let added = some_of(added.map(ToString::to_string));
        let missing = some_of(missing.into_values().map(|name| printable(name)));
        self.refuse([("missing", missing), ("added", added)])
    }

    fn compare_contents(&self, saved: &[SavedShard]) -> Result<()> {
        let likenesses = self.shards.iter().zip(saved).map(|(now, then)| self.likeness(now, then));
        let likenesses = likenesses.collect::<Result<Vec<_>>>()?;
        let those = |wanted: Likeness| {
            let shards = self.shards.iter().zip(&likenesses).filter(|(_, found)| **found == wanted);
            some_of(shards.map(|(shard, _)| shard.to_string()))
        };
        self.refuse([
            ("changed", those(Likeness::Changed)),
            ("changed or rewritten before the run had read all of it", those(Likeness::Unknown)),
        ])?;
        let likely = those(Likeness::Likely);
        if !likely.is_empty() {
            warning!(
                "these shards were copied or written after the checkpoint: {likely}. Their sizes, \
                 samples and the records read so far are the same, so the run goes on"
            );
        }
        Ok(())
    }

    fn likeness(&self, shard: &Arc<Shard>, saved: &SavedShard) -> Result<Likeness> {
        let (now, then) = (shard.stamp, saved.stamp);
        if now == then {
            return Ok(Likeness::Same);
        }
        let (seen, found) = (saved.seen, (self.survey)(shard, &self.options, saved.seen.records)?);
        let has_same_start = (found.records, found.digest) == (seen.records, seen.digest)
            && seen.first.is_none_or(|first| Some(first) == found.first);
        Ok(if !has_same_start || seen.is_whole && !found.is_whole {
            Likeness::Changed
        } else if seen.is_whole {
            Likeness::Same
        } else if (now.size, now.sample) == (then.size, then.sample) {
            Likeness::Likely
        } else {
            Likeness::Unknown
        })
    }

    /// Fails if any of the lists of names is not empty.
    fn refuse(&self, faults: [(&str, String); 2]) -> Result<()> {
        let faults = faults.iter().filter(|(_, names)| !names.is_empty());
        match Vec::from_iter(faults.map(|(fault, names)| format!("{fault}: {names}"))).as_slice() {
            [] => Ok(()),
            faults => bail!(
                "the shards of `{}` are not those of the saved run ({}); put them back, or start a \
                 new run",
                self.name,
                faults.join("; ")
            ),
        }
    }
}
