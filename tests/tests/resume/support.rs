use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use firebox::checkpoint::Saved;
use tempfile::TempDir;

/// A run folder, in memory where that can be had: thousands of saves would wait for the disk.
pub(crate) fn folder() -> TempDir {
    // With a subscriber, runs do not talk to standard error. A global one also keeps `tracing` from
    // caching that nobody listens while another test's thread does.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// The result of `call`, and what it has said through `tracing`.
pub(crate) fn listening<V>(call: impl FnOnce() -> V) -> (V, String) {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt().without_time().with_writer(file.clone()).finish();
    let value = tracing::subscriber::with_default(subscriber, call);
    let mut said = String::new();
    (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut said)).unwrap();
    (value, said)
}

/// The iteration of each checkpoint, oldest first. They must all be whole.
pub(crate) fn saved_iterations(run: impl AsRef<Path>) -> Vec<u64> {
    let all = Saved::list(run).unwrap().into_iter().map(|path| Saved::open(path).unwrap());
    all.inspect(|saved| saved.verify().unwrap()).map(|saved| saved.summary().iteration).collect()
}

/// Every file below `folder` but the lock, with its content.
pub(crate) fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = |path: PathBuf| match path.is_dir() {
        true => contents(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    paths.filter(|path| !path.ends_with(".firebox-lock")).flat_map(files).collect()
}

pub(crate) fn copy(from: &Path, to: &Path) {
    for (path, content) in contents(from) {
        let path = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

pub(crate) fn copy_of(original: &Path) -> TempDir {
    let run = folder();
    copy(original, run.path());
    run
}

#[track_caller]
pub(crate) fn assert_says(text: impl fmt::Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// Waits until the thread that writes checkpoints has wholly saved `iteration`, the newest of two.
pub(crate) fn wait_for_checkpoint(run: &Path, iteration: u64) {
    let is_saved = || Saved::latest(run).is_ok_and(|s| s.summary().iteration == iteration);
    eventually(|| is_saved() && Saved::list(run).unwrap().len() == 2);
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}
