//! `manifest.json`: the version of the format, the summary, and a checksum for each data file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use firebox_core::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::disk::Disk;
use crate::fault::damaged;
use crate::{Fault, Goal, Score, Summary};

/// The version that is written, and the newest that is read.
pub(crate) const FORMAT: u64 = 1;

pub(crate) const MANIFEST: &str = "manifest.json";
/// The manifest's own checksum, as `sha256sum` writes it.
pub(crate) const SEAL: &str = "manifest.sha256";
pub(crate) const WEIGHTS: &str = "weights.safetensors";
pub(crate) const OTHER_TENSORS: &str = "state.safetensors";
pub(crate) const TREE: &str = "state.cbor";

const MAX_MANIFEST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) format: u64,
    written_by: String,
    iteration: u64,
    epoch: u64,
    pub(crate) ranks: usize,
    stopped: Option<String>,
    metrics: BTreeMap<String, Number>,
    score: Option<StoredScore>,
    /// The tensors of the user's state that hold a NaN or an infinity.
    pub(crate) non_finite: BTreeSet<String>,
    pub(crate) files: BTreeMap<String, Checksum>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredScore {
    metric: String,
    maximize: bool,
    value: Number,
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
    pub(crate) fn new(summary: &Summary, ranks: usize, non_finite: BTreeSet<String>) -> Self {
        let metrics = summary.metrics.iter();
        Self {
            format: FORMAT,
            written_by: concat!("firebox ", env!("CARGO_PKG_VERSION")).into(),
            iteration: summary.iteration,
            epoch: summary.epoch,
            ranks,
            stopped: summary.stopped.clone(),
            metrics: metrics.map(|(name, &value)| (name.clone(), Number::new(value))).collect(),
            score: summary.score.as_ref().map(|score| StoredScore {
                metric: score.metric.clone(),
                maximize: score.goal == Goal::Maximize,
                value: Number::new(score.value),
            }),
            non_finite,
            files: BTreeMap::new(),
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        let score = self.score.as_ref().map(|score| {
            let goal = if score.maximize { Goal::Maximize } else { Goal::Minimize };
            Score::new(&score.metric, goal, score.value.get())
        });
        Summary {
            iteration: self.iteration,
            epoch: self.epoch,
            metrics: self.metrics.iter().map(|(name, value)| (name.clone(), value.get())).collect(),
            stopped: self.stopped.clone(),
            score: score.filter(|score| !score.value.is_nan()),
        }
    }

    /// Writes a data file into `folder`, and lists it.
    pub(crate) fn add_file(
        &mut self,
        disk: &Disk,
        folder: &Path,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        disk.write(&folder.join(name), |file| {
            let mut summing = Summing::new(file);
            fill(&mut summing)?;
            self.files.insert(name.into(), summing.finish());
            Ok(())
        })
    }

    pub(crate) fn write(&self, disk: &Disk, folder: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).map_err(Error::new)? + "\n";
        ensure!(
            text.len() as u64 <= MAX_MANIFEST_BYTES,
            "the summary takes more than {MAX_MANIFEST_BYTES} bytes"
        );
        disk.write(&folder.join(MANIFEST), |file| file.write_all(text.as_bytes()))?;
        disk.write(&folder.join(SEAL), |file| file.write_all(seal(text.as_bytes()).as_bytes()))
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

    /// Copies a data file to `out`, and fails unless it is what was written.
    pub(crate) fn read_file(&self, folder: &Path, name: &str, out: &mut dyn Write) -> Result<()> {
        let unlisted = || damaged(folder, format!("{MANIFEST} does not list {name}"));
        let expected = self.files.get(name).ok_or_else(unlisted)?;
        let (file, bytes) = open(folder, name)?;
        if bytes != expected.bytes {
            return Err(damaged(
                folder,
                format!("{name} has {bytes} bytes, not {}", expected.bytes),
            ));
        }
        let mut summing = Summing::new(out);
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut summing)
            .context(|| format!("cannot read {}", folder.join(name).display()))?;
        if summing.finish() != *expected {
            return Err(damaged(folder, format!("{name} does not match its checksum")));
        }
        Ok(())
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
    format!("{}  {MANIFEST}\n", hex(&Sha256::digest(manifest)))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum {
    pub(crate) bytes: u64,
    sha256: String,
}

/// Takes the checksum of what passes through it.
struct Summing<'a> {
    out: &'a mut dyn Write,
    hasher: Sha256,
    bytes: u64,
}

impl<'a> Summing<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self { out, hasher: Sha256::new(), bytes: 0 }
    }

    fn finish(self) -> Checksum {
        Checksum { bytes: self.bytes, sha256: hex(&self.hasher.finalize()) }
    }
}

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
