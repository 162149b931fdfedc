use std::fmt::Display;
use std::path::{Path, PathBuf};

use firebox_core::Error;

use crate::names::FORMAT;

/// Why a checkpoint or a run folder cannot be used. [`Error::find`] gets it from an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A file of the checkpoint is missing, or is not what was written.
    #[error("the checkpoint {} is damaged: {reason}", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The checkpoint's folder.
        path: PathBuf,
        /// Which file is wrong, and how.
        reason: String,
    },

    /// A later version of firebox wrote the checkpoint.
    #[error(
        "the checkpoint {} has format {format}, which is newer than format {}, the last that this \
         version of firebox reads",
        path.display(),
        FORMAT
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The checkpoint's folder.
        path: PathBuf,
        /// The version of its format.
        format: u64,
    },

    /// Another run is using the folder.
    #[error(
        "the run folder {} is in use by another run{}",
        path.display(),
        process.map(|id| format!(" (process {id})")).unwrap_or_default()
    )]
    #[non_exhaustive]
    InUse {
        /// The run folder.
        path: PathBuf,
        /// The id of the other process on its own machine, if it is known.
        process: Option<u32>,
    },
}

pub(crate) fn damaged(path: &Path, reason: impl Display) -> Error {
    Error::new(Fault::Damaged { path: path.into(), reason: reason.to_string() })
}

/// Other errors, such as a denied read, say nothing about the checkpoint itself.
pub(crate) fn is_damage(error: &Error) -> bool {
    matches!(error.find(), Some(Fault::Damaged { .. }))
}
