//! `firebox checkpoint`, as a user calls it.

use std::fs;
use std::path::{Path, PathBuf};

use firebox_checkpoint::internal::{self, Snapshot, Store};
use firebox_checkpoint::{Goal, Saved};
use firebox_core::Record;
use tempfile::TempDir;

use crate::firebox;

/// A run with three checkpoints, and their folders.
fn run() -> (TempDir, Vec<PathBuf>) {
    let run = tempfile::tempdir().unwrap();
    let mut store = Store::open(&run).unwrap();
    for (epoch, loss) in [(1, Some(0.25)), (2, Some(0.5)), (3, None)] {
        let mut summary = internal::summary(epoch * 500, epoch);
        summary.score = loss.map(|loss| internal::score("val/loss", Goal::Minimize, loss, None));
        summary.stopped = loss.is_none().then(|| "out of\npatience".into());
        let user = Record::new().with_tensor("weight", vec![1f32; 5000].into());
        let state = Record::new().with_child("user", user);
        store.save(Snapshot::new(summary, vec![state]).unwrap()).unwrap();
    }
    store.wait().unwrap();
    let folders = Saved::list(&run).unwrap();
    (run, folders)
}

/// The exit code, and all that was printed.
fn call(path: impl AsRef<Path>) -> (i32, String) {
    let answer = firebox(".", [Path::new("checkpoint"), path.as_ref()]);
    (answer.code, answer.out + &answer.err)
}

#[track_caller]
fn check(path: impl AsRef<Path>, code: i32, parts: &[&str]) {
    let (actual, text) = call(path);
    assert_eq!(actual, code, "{text}");
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

#[test]
fn a_run_is_listed_even_while_it_is_locked() {
    let (run, _) = run();
    let _live = Store::open(&run).unwrap();
    let expected = "\
checkpoint                        epoch  ranks     size  status  notes
checkpoint-000001-iteration-500       1      1  20.2 kB  ok      val/loss = 0.250000 (best)
checkpoint-000002-iteration-1000      2      1  20.2 kB  ok      val/loss = 0.500000
checkpoint-000003-iteration-1500      3      1  20.2 kB  ok      out of patience

3 whole, 0 damaged
";
    assert_eq!(call(&run), (0, expected.into()));
}

#[test]
fn one_changed_bit_in_any_file_is_found_and_nothing_is_touched() {
    let (run, folders) = run();
    for entry in fs::read_dir(&folders[1]).unwrap() {
        let path = entry.unwrap().path();
        let whole = fs::read(&path).unwrap();
        let mut damaged = whole.clone();
        damaged[whole.len() / 2] ^= 1;
        fs::write(&path, &damaged).unwrap();

        let name = path.file_stem().unwrap().to_str().unwrap();
        check(&run, 1, &["DAMAGED", name, "2 whole, 1 damaged"]);
        check(&folders[1], 1, &["0 whole, 1 damaged"]);
        check(&folders[2], 0, &["1 whole, 0 damaged"]);
        assert_eq!(fs::read(&path).unwrap(), damaged);
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn a_newer_format_is_not_called_damaged() {
    let (run, folders) = run();
    fs::write(folders[2].join("manifest.json"), r#"{"format": 3}"#).unwrap();
    check(&run, 2, &["has format 3", "2 whole, 0 damaged, 1 unknown"]);
}

#[test]
fn a_path_without_checkpoints_is_an_error() {
    let (run, _) = run();
    check(tempfile::tempdir().unwrap(), 2, &["there is no checkpoint in"]);
    check(run.path().join("missing"), 2, &["missing"]);
    check(run.path().join("best.safetensors"), 2, &["best.safetensors"]);
}
