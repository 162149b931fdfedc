//! `cargo xtask interop loggers` has W&B's own reader read such a run.

use std::fs;
use std::path::{Path, PathBuf};

use firebox_core::{Persist, Result};
use firebox_dist::Communicator;
use firebox_loggers::{Loggers, RunFolder, Status, WandbLogger};
use tempfile::tempdir;

fn loggers_in(folder: &Path) -> Loggers {
    WandbLogger::new(RunFolder::exact(folder)).into()
}

fn log(loggers: &Loggers, steps: impl IntoIterator<Item = u64>) -> Result<()> {
    steps
        .into_iter()
        .try_for_each(|step| loggers.log_metrics(step, [(format!("<{step}>"), 0.5)]))?;
    loggers.flush()
}

fn file(folder: &Path) -> PathBuf {
    let only = |folder: PathBuf| {
        let all = Vec::from_iter(folder.read_dir().unwrap().map(|child| child.unwrap().path()));
        assert_eq!(all.len(), 1, "{all:?}");
        all[0].clone()
    };
    only(only(folder.join("wandb")))
}

/// The step in each name that the file has. A row's name is there once more, in the summary after it.
fn steps(folder: &Path) -> Vec<u64> {
    let text = String::from_utf8_lossy(&fs::read(file(folder)).unwrap()).into_owned();
    let mut steps =
        Vec::from_iter(text.split('<').filter_map(|rest| rest.split_once('>')?.0.parse().ok()));
    steps.sort_unstable();
    steps.into_iter().step_by(2).collect()
}

#[test]
fn a_resume_drops_what_came_after_the_checkpoint_and_a_torn_record() -> Result<()> {
    let folder = tempdir()?;
    let crashed = loggers_in(folder.path());
    log(&crashed, 1..=3)?;
    let saved = crashed.save()?;
    log(&crashed, [4, 5, 99])?;
    drop(crashed);
    fs::write(file(folder.path()), [fs::read(file(folder.path()))?, vec![1; 9]].concat())?;

    let mut resumed = loggers_in(folder.path());
    resumed.load(&saved)?;
    log(&resumed, 4..=6)?;
    resumed.finalize(Status::Success)?;
    assert_eq!(steps(folder.path()), [1, 2, 3, 4, 5, 6]);
    Ok(())
}

#[test]
fn a_row_after_the_end_comes_before_the_one_exit_and_only_rank_0_writes() -> Result<()> {
    let folder = tempdir()?;
    Communicator::run_threads(2, |_| {
        let loggers = loggers_in(folder.path());
        log(&loggers, [1]).and(loggers.finalize(Status::Success))?;
        log(&loggers, [2]).and(loggers.finalize(Status::Success))
    })?;
    // A whole record of 3 bytes: the field 18, which is empty.
    let (bytes, exit) = (fs::read(file(folder.path()))?, [3, 0, 1, 0x92, 1, 0]);
    assert!(bytes.ends_with(&exit) && bytes.windows(6).filter(|it| *it == exit).count() == 1);
    assert_eq!(steps(folder.path()), [1, 2]);
    Ok(())
}
