//! `manifest.json`: the version of the format, the summary, and a checksum for each data file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::path::Path;

use firebox_core::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use super::checksum::{Checksum, sha256};
use crate::fault::damaged;
use crate::names::{FORMAT, MANIFEST, SEAL};
use crate::snapshot::Snapshot;
use crate::{Fault, Goal, Score, Summary};

const MAX_MANIFEST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) format: u64,
    written_by: String,
    /// The id of the run. Format 1 lacks this, `ranked_by` and a score's `basis`.
    pub(crate) run: Option<String>,
    iteration: u64,
    epoch: u64,
    pub(crate) ranks: usize,
    stopped: Option<String>,
    metrics: BTreeMap<String, Number>,
    pub(crate) ranked_by: Option<String>,
    score: Option<StoredScore>,
    /// The tensors of the user's state that hold a NaN, or an infinity where that is harmful.
    pub(crate) non_finite: BTreeSet<String>,
    pub(crate) files: BTreeMap<String, Checksum>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredScore {
    metric: String,
    maximize: bool,
    value: Number,
    basis: Option<String>,
}

/// JSON has no NaN or infinity, so those are written as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Number {
    Finite(f64),
    Other(String),
}

impl Number {
    fn new(value: f64) -> Self {
        if value.is_finite() { Self::Finite(value) } else { Self::Other(value.to_string()) }
    }

    fn get(&self) -> f64 {
        match self {
            Self::Finite(value) => *value,
            Self::Other(text) => text.parse().unwrap_or(f64::NAN),
        }
    }
}

impl Manifest {
    /// A manifest that lists no files yet.
    pub(crate) fn new(snapshot: &Snapshot, run: &str, ranked_by: Option<String>) -> Self {
        let summary = snapshot.summary();
        let metrics = summary.metrics.iter();
        Self {
            format: FORMAT,
            written_by: concat!("firebox ", env!("CARGO_PKG_VERSION")).into(),
            run: Some(run.into()),
            iteration: summary.iteration,
            epoch: summary.epoch,
            ranks: snapshot.ranks().len(),
            stopped: summary.stopped.clone(),
            metrics: metrics.map(|(name, &value)| (name.clone(), Number::new(value))).collect(),
            ranked_by,
            score: summary.score.as_ref().map(|score| StoredScore {
                metric: score.metric.clone(),
                maximize: score.goal == Goal::Maximize,
                value: Number::new(score.value),
                basis: score.basis.clone(),
            }),
            non_finite: BTreeSet::new(),
            files: BTreeMap::new(),
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        let score = self.score.as_ref().map(|score| {
            let goal = if score.maximize { Goal::Maximize } else { Goal::Minimize };
            Score {
                basis: score.basis.clone(),
                ..Score::new(&score.metric, goal, score.value.get())
            }
        });
        Summary {
            iteration: self.iteration,
            epoch: self.epoch,
            metrics: self.metrics.iter().map(|(name, value)| (name.clone(), value.get())).collect(),
            stopped: self.stopped.clone(),
            score: score.filter(|score| !score.value.is_nan()),
        }
    }

    /// The names and the contents of the manifest's own two files.
    pub(crate) fn to_files(&self) -> Result<[(&str, String); 2]> {
        let text = serde_json::to_string_pretty(self).map_err(Error::new)? + "\n";
        ensure!(
            text.len() as u64 <= MAX_MANIFEST_BYTES,
            "the summary takes more than {MAX_MANIFEST_BYTES} bytes"
        );
        let seal = seal(text.as_bytes());
        Ok([(MANIFEST, text), (SEAL, seal)])
    }

    pub(crate) fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let unreadable = |error| damaged(folder, format!("{MANIFEST} cannot be parsed: {error}"));
        let text = read_small(folder, MANIFEST)?;
        // The version comes first: a later format may keep everything else in another way.
        let Version { format } = serde_json::from_slice(&text).map_err(unreadable)?;
        if format > FORMAT {
            return Err(Error::new(Fault::NewerFormat { path: folder.into(), format }));
        }
        if read_small(folder, SEAL)? != seal(&text).as_bytes() {
            return Err(damaged(folder, format!("{MANIFEST} does not match {SEAL}")));
        }
        serde_json::from_slice(&text).map_err(unreadable)
    }

    /// Opens a data file, and fails unless it is what was written.
    pub(crate) fn open_checked(&self, folder: &Path, name: &str) -> Result<File> {
        let unlisted = || damaged(folder, format!("{MANIFEST} does not list {name}"));
        let expected = self.files.get(name).ok_or_else(unlisted)?;
        let (mut file, bytes) = open(folder, name)?;
        if bytes != expected.bytes {
            return Err(damaged(
                folder,
                format!("{name} has {bytes} bytes, not {}", expected.bytes),
            ));
        }
        let found = Checksum::of(&file).and_then(|found| file.rewind().map(|()| found));
        if found.context(|| format!("cannot read {}", folder.join(name).display()))? != *expected {
            return Err(damaged(folder, format!("{name} does not match its checksum")));
        }
        Ok(file)
    }
}

/// A file of a checkpoint, and its length.
fn open(folder: &Path, name: &str) -> Result<(File, u64)> {
    let path = folder.join(name);
    let opening = || format!("cannot open {}", path.display());
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => {
            Ok((File::open(&path).context(opening)?, metadata.len()))
        }
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(error).context(opening)
        }
        _ => Err(damaged(folder, format!("{name} is missing"))),
    }
}

fn read_small(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let (mut file, bytes) = open(folder, name)?;
    if bytes > MAX_MANIFEST_BYTES {
        return Err(damaged(folder, format!("{name} has {bytes} bytes, which is too many")));
    }
    let mut text = Vec::new();
    file.read_to_end(&mut text)
        .context(|| format!("cannot read {}", folder.join(name).display()))?;
    Ok(text)
}

fn seal(manifest: &[u8]) -> String {
    format!("{}  {MANIFEST}\n", sha256(manifest))
}
