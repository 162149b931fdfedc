//! What the `Log` attachment needs of a collection. It is no part of the public API.

use std::collections::BTreeSet;
use std::path::PathBuf;

use firebox_core::internal::owner::Checkpoints;
use firebox_core::internal::run::RunIdentity;
use firebox_core::{Record, Result};

use crate::collection::resume;
use crate::{Hyperparams, Loggers, Member, built_in};

/// Fails if `record` is not of a collection that this version can load.
pub fn check_format(record: &Record) -> Result<()> {
    resume::check_format(record)
}

/// Says that an engine is to begin the run. If it never does, as when its checkpoints are in use or
/// do not fit, the hyper-parameters that wait for it are not written.
pub fn bind(loggers: &Loggers) {
    loggers.shared.bind();
}

/// Tells the collection its engine's rank and run. That must come before it is loaded.
pub fn attach(loggers: &Loggers, rank: usize, run: Option<&RunIdentity>, trains_nothing: bool) {
    loggers.shared.attach(rank, run.map(Checkpoints::of), trains_nothing);
}

/// Opens the collection for one call of `run`, and warns if the loaded run had other `hyperparams`.
pub fn start(loggers: &Loggers, hyperparams: &Hyperparams) -> Result<()> {
    loggers.shared.start(hyperparams)
}

/// `hyperparams` together with those that the collection was given before its run began.
pub fn all_hyperparams(loggers: &Loggers, hyperparams: &Hyperparams) -> Hyperparams {
    loggers.shared.with_early_hyperparams(hyperparams)
}

/// The folders of the collection's CSV, JSON Lines and event files. It must have been started.
pub fn folders(loggers: &Loggers) -> BTreeSet<PathBuf> {
    let with_files = loggers.iter().filter(|member| member.save_dir().is_some());
    with_files.filter_map(|member| member.with_any(built_in::folder)).collect()
}

/// Whether loading an earlier state removes the later rows from all of the collection's logs.
pub fn can_remove_rows(loggers: &Loggers) -> bool {
    loggers.iter().all(Member::can_remove_rows)
}
