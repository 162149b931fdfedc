//! Reading and showing folders of logs.

#![allow(clippy::unwrap_used, reason = "tests")]

mod dashboard;
mod layouts;
mod page;
mod reading;

use std::fs;
use std::path::{Path, PathBuf};

use firebox_loggers::{Loggers, RunFolder, Status, TensorBoardLogger};
use firebox_runs::Runs;
use serde_json::Value;

fn write(root: impl AsRef<Path>, path: &str, content: impl AsRef<[u8]>) {
    let path = root.as_ref().join(path);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
}

/// An event file of another program, with a `loss` at each step.
fn write_events(root: impl AsRef<Path>, path: &str, losses: &[(u64, f64)]) -> PathBuf {
    let scratch = tempfile::tempdir().unwrap();
    let loggers = Loggers::from(TensorBoardLogger::new(RunFolder::exact(&scratch)));
    losses.iter().for_each(|&(step, loss)| loggers.log_metrics(step, [("loss", loss)]).unwrap());
    loggers.finalize(Status::Success).unwrap();
    let mut files = scratch.path().read_dir().unwrap().map(|child| child.unwrap().path());
    let bytes =
        fs::read(files.find(|file| file.to_string_lossy().contains("tfevents")).unwrap()).unwrap();
    // Without the two events at its head, which would have readers drop all that came before.
    let after = |at: usize| at + 16 + usize::from(bytes[at]);
    write(&root, path, &bytes[after(after(0))..]);
    root.as_ref().join(path)
}

fn listing(root: impl AsRef<Path>) -> Vec<Value> {
    let json = Runs::find(root.as_ref()).unwrap().into_overview().to_json();
    json["runs"].as_array().unwrap().clone()
}
