//! What `firebox replay` and the program that it starts tell each other.
//!
//! The [`Request`] travels in the environment, which passes through wrappers and launchers. Each rank
//! answers with a [`Report`] in a file, since the launcher's exit code may be anything.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use firebox_core::internal::file::Draft;
use firebox_core::internal::probe::{REPLAY_VARIABLE, is_replay};
use firebox_core::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::entry::{Key, Part};
use crate::origin::Observation;

/// The `firebox` program and the user's may be of different releases.
pub const PROTOCOL: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub protocol: u64,
    /// The folder of the checkpoints, with links followed.
    pub run: PathBuf,
    /// The iteration to look into. Without one, the replay begins at the newest checkpoint.
    pub iteration: Option<u64>,
    /// Whether an earlier iteration with a NaN or an infinity ends the replay.
    pub seeks_nan: bool,
    pub watches_layers: bool,
    pub dump: Option<PathBuf>,
    /// The folder for the reports.
    pub reports: PathBuf,
}

impl Request {
    /// `None` unless this process is a replay.
    pub fn from_env() -> Result<Option<Self>> {
        if !is_replay() {
            return Ok(None);
        }
        let text = std::env::var(REPLAY_VARIABLE).unwrap_or_default();
        let request: Self = serde_json::from_str(&text)
            .context(|| format!("{REPLAY_VARIABLE} is set, but not by `firebox replay`"))?;
        ensure!(
            request.protocol == PROTOCOL,
            "this program needs the `firebox` of its own release"
        );
        Ok(Some(request))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub ranks: usize,
    pub backend: String,
    /// The iteration of the checkpoint that it began with, if any.
    pub checkpoint: Option<u64>,
    pub ending: Ending,
    pub parts: Vec<(Key, Part)>,
    /// The samples of the requested iteration. The next four fields are about it too.
    pub samples: Option<Vec<String>>,
    pub epoch: u64,
    pub iteration_in_epoch: u64,
    pub observations: Vec<Observation>,
    pub dumps: usize,
    /// What the run itself failed with.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// It has run the iteration that was asked for.
    Reached,
    /// This earlier iteration has a NaN or an infinity.
    NonFiniteAt(u64),
    /// The run ended or failed after so many iterations.
    EndedAfter(u64),
    /// The replay itself could not do its work.
    Failed(String),
}

impl Report {
    pub fn write(&self, folder: &Path, rank: usize) -> Result<()> {
        let path = path(folder, rank);
        let draft = Draft::write(path.with_added_extension("part"), |file| {
            serde_json::to_writer(file, self).map_err(Error::new)
        });
        draft.and_then(|draft| draft.publish(&path)).context(|| path.display().to_string())
    }

    /// `None` if that rank has left none.
    pub fn read(folder: &Path, rank: usize) -> Result<Option<Self>> {
        let path = path(folder, rank);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes?).context(|| path.display().to_string()),
        }
    }

    pub fn exists(folder: &Path, rank: usize) -> bool {
        path(folder, rank).exists()
    }
}

fn path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("rank-{rank}.json"))
}
