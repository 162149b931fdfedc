use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use firebox_core::internal::late::{self, fetch_all};
use firebox_core::internal::safetensors::TensorFile;
use firebox_core::{Context, Error, HostTensor, Record, Result, Tensors, bail};

use crate::fault::{damaged, is_damage};
use crate::format::manifest::Manifest;
use crate::format::tree::{self, Reference};
use crate::names::{self, AVERAGED, MANIFEST, OTHER_TENSORS, SEAL, TREE, WEIGHTS};
use crate::snapshot::Snapshot;
use crate::{Summary, retention};

/// A checkpoint on disk. Reading takes no lock and changes nothing, so a live run can be read.
///
/// ```
/// use firebox_checkpoint::Saved;
///
/// # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
/// let best = Saved::best(run)?;
/// assert_eq!(best.summary().iteration, 500);
/// assert_eq!(best.summary().metrics["val/accuracy"], 0.975);
/// assert!(best.weights()?.contains_key("linear.weight"));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Saved {
    path: PathBuf,
    summary: Summary,
    pub(crate) manifest: Manifest,
}

impl Saved {
    /// Opens the folder of one checkpoint. This reads and checks only its manifest.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        fs::metadata(path).context(|| format!("cannot open {}", path.display()))?;
        Ok(Self::new(path.into(), Manifest::read(path)?))
    }

    pub(crate) fn new(path: PathBuf, manifest: Manifest) -> Self {
        Self { path, summary: manifest.summary(), manifest }
    }

    /// The folders of the checkpoints at `path`, whole or not, oldest first.
    ///
    /// `path` is a run folder, or else a checkpoint's own folder, which is then the only result.
    pub fn list(path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let found = names::checkpoints_in(path)?;
        let is_one =
            found.is_empty() && [MANIFEST, SEAL, TREE].iter().any(|f| path.join(f).exists());
        Ok(if is_one { vec![path.into()] } else { found })
    }

    /// Opens the newest checkpoint at `path`. Fails if there is none, or if it is damaged.
    pub fn latest(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Some(newest) = Self::list(path)?.pop() else {
            bail!("there is no checkpoint in {}", path.display());
        };
        Self::open(newest)
    }

    /// Opens the checkpoint with the best score at `path`; of equals, the first to reach it.
    ///
    /// Fails if none has a score. A checkpoint whose manifest is damaged has none.
    pub fn best(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut all = Vec::new();
        for folder in Self::list(path)? {
            match Self::open(&folder) {
                Ok(saved) => all.push(saved),
                Err(error) if is_damage(&error) || !folder.exists() => {}
                Err(error) => return Err(error),
            }
        }
        let summaries: Vec<_> = all.iter().map(Self::summary).collect();
        let Some(&best) = retention::ranking(&summaries).first() else {
            let ranked_by = all.iter().rev().find_map(|saved| saved.manifest.ranked_by.as_ref());
            let why = match (ranked_by, all.last().map(Self::format)) {
                (Some(metric), _) => format!("`{metric}` has had no value for any of them yet"),
                (None, Some(1)) => "either no metric ranks the run, or it has had no value".into(),
                (None, Some(_)) => "the run was not ranked by a metric".into(),
                (None, None) => "there is no whole one".into(),
            };
            bail!("no checkpoint in {} has a score: {why}", path.display());
        };
        Ok(all.swap_remove(best))
    }

    /// The checkpoint's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the run stood.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The version of the format that it was written in.
    pub fn format(&self) -> u64 {
        self.manifest.format
    }

    /// The number of ranks whose state it holds.
    pub fn ranks(&self) -> usize {
        self.manifest.ranks
    }

    /// The size of its data files.
    pub fn bytes(&self) -> u64 {
        self.manifest.files.values().fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    /// Checks every file against its checksum, in constant memory.
    pub fn verify(&self) -> Result<()> {
        let check = |name| self.manifest.open_checked(&self.path, name).map(drop);
        let optional = self.manifest.files.contains_key(AVERAGED).then_some(AVERAGED);
        [WEIGHTS, OTHER_TENSORS, TREE].into_iter().chain(optional).try_for_each(check)
    }

    /// Reads and checks only the weights; see [`read_weights`](crate::read_weights).
    pub fn weights(&self) -> Result<Tensors<HostTensor>> {
        fetch_all(self.tensor_file(WEIGHTS)?.tensors)
    }

    /// Reads and checks everything, and returns the state of each rank, in rank order.
    ///
    /// The child `user` of each is the user's state, for [`Record::load_part`].
    pub fn read(&self) -> Result<Vec<Record>> {
        self.read_with(late::fetch).map(Snapshot::into_ranks)
    }

    /// Checks everything, and leaves the tensors in their files until they are fetched.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        self.read_with(|tensor| Ok(tensor.clone()))
    }

    fn read_with(&self, take: impl Fn(&HostTensor) -> Result<HostTensor>) -> Result<Snapshot> {
        let tree = BufReader::new(self.manifest.open_checked(&self.path, TREE)?);
        let (weights, others) = (self.tensor_file(WEIGHTS)?, self.tensor_file(OTHER_TENSORS)?);
        let has_average = self.manifest.files.contains_key(AVERAGED);
        let averaged =
            if has_average { self.tensor_file(AVERAGED)? } else { TensorFile::default() };
        let ranks = tree::read(tree, &|reference| {
            let (file, key) = match reference {
                Reference::Weights(key) => (&weights, key),
                Reference::Averaged(key) => (&averaged, key),
                Reference::State(key) => (&others, key),
            };
            let Some(tensor) = file.tensors.get(key) else {
                bail!("the tensor `{key}` is missing")
            };
            take(tensor)
        });
        let snapshot = ranks.and_then(|ranks| Snapshot::new(self.summary.clone(), ranks));
        snapshot.map_err(|error| self.blame(TREE, error))
    }

    pub(crate) fn tensor_file(&self, name: &str) -> Result<TensorFile> {
        let file = self.manifest.open_checked(&self.path, name)?;
        TensorFile::open(file).map_err(|error| self.blame(name, error))
    }

    /// A read that fails says nothing about the checkpoint, and must not set it aside.
    fn blame(&self, file: &str, error: Error) -> Error {
        match error.find::<std::io::Error>() {
            Some(_) => error.context(format!("cannot read {}", self.path.join(file).display())),
            None => damaged(&self.path, error.context(file)),
        }
    }
}
