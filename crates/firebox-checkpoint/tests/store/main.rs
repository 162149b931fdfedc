//! The store and the format, from outside the crate.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod damage;
mod fixture;
mod format;
mod keeping;
mod locking;
mod writing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use firebox_checkpoint::internal::{self, Snapshot, Store};
use firebox_checkpoint::{Saved, Summary};
use firebox_core::Record;

/// The state of a learner, as the engine and the learner lay it out.
fn learner(weight: f32) -> Record {
    let optimizer = Record::new().with_tensor("state", vec![1u8, 2, 3].into());
    let model = Record::new().with_tensor("linear.weight", vec![weight; 3].into());
    let gradients = Record::new().with_tensor("linear.weight", vec![0.25f32; 3].into());
    Record::new()
        .with_child("model", model.with_child("optimizer", optimizer).shared())
        .with_child("gradients", gradients)
}

fn of_user(summary: Summary, user: Record) -> Snapshot {
    Snapshot::new(summary, vec![Record::new().with_child("user", user)]).unwrap()
}

fn at(iteration: u64) -> Snapshot {
    of_user(internal::summary(iteration, 1), learner(iteration as f32))
}

fn save_all(mut store: Store, snapshots: impl IntoIterator<Item = Snapshot>) -> Vec<String> {
    snapshots.into_iter().for_each(|snapshot| store.save(snapshot).unwrap());
    store.wait().unwrap();
    store.take_warnings()
}

fn run_with(snapshots: impl IntoIterator<Item = Snapshot>) -> tempfile::TempDir {
    let run = tempfile::tempdir().unwrap();
    save_all(Store::open(&run).unwrap(), snapshots);
    run
}

fn iterations(run: impl AsRef<Path>) -> Vec<u64> {
    let paths = Saved::list(run).unwrap().into_iter();
    paths.map(|path| Saved::open(path).unwrap().summary().iteration).collect()
}

/// Every file below `folder`, with its content.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = |path: PathBuf| match path.is_dir() {
        true => contents(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    paths.flat_map(files).collect()
}
