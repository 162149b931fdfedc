use std::path::{Path, PathBuf};
use std::{fs, io};

use firebox_core::internal::safetensors;
use firebox_core::{Context, HostTensor, Record, Result, Tensors, bail};

use crate::fault::{damaged, is_damage};
use crate::manifest::{MANIFEST, Manifest, OTHER_TENSORS, SEAL, TREE, WEIGHTS};
use crate::snapshot::Snapshot;
use crate::tree::Parts;
use crate::{Summary, names, retention};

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
            bail!(
                "no checkpoint in {} has a score, as the run was not ranked by a metric",
                path.display()
            );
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
        let check = |name| self.manifest.read_file(&self.path, name, &mut io::sink());
        [WEIGHTS, OTHER_TENSORS, TREE].into_iter().try_for_each(check)
    }

    /// Reads and checks only the weights; see [`read_weights`](crate::read_weights).
    pub fn weights(&self) -> Result<Tensors<HostTensor>> {
        self.tensors(WEIGHTS)
    }

    /// Reads and checks everything, and returns the state of each rank, in rank order.
    ///
    /// The child `user` of each is the user's state, for [`Record::load_part`].
    pub fn read(&self) -> Result<Vec<Record>> {
        self.snapshot().map(Snapshot::into_ranks)
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let ranks = Parts::join(&self.file(TREE)?, self.weights()?, self.tensors(OTHER_TENSORS)?);
        let snapshot = ranks.and_then(|ranks| Snapshot::new(self.summary.clone(), ranks));
        snapshot.map_err(|error| damaged(&self.path, error.context(TREE)))
    }

    fn tensors(&self, name: &str) -> Result<Tensors<HostTensor>> {
        safetensors::parse(self.file(name)?)
            .map_err(|error| damaged(&self.path, error.context(name)))
    }

    fn file(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(listed) = self.manifest.files.get(name) {
            // Only a hint: the length has not been checked against the file yet.
            let _ = bytes.try_reserve_exact(listed.bytes as usize);
        }
        self.manifest.read_file(&self.path, name, &mut bytes)?;
        Ok(bytes)
    }
}
