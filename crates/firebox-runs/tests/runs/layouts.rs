use tempfile::tempdir;

use crate::{listing, write, write_events};

/// `files` end in `csv`, `events`, `own` for a folder of firebox's logs, or `saves` for one of its checkpoints.
#[track_caller]
fn check(files: &[&str], expected: &[&str]) {
    let root = tempdir().unwrap();
    for (folder, kind) in files.iter().map(|file| file.rsplit_once('/').unwrap()) {
        match kind {
            "csv" => write(&root, &format!("{folder}/metrics.csv"), "step,loss\n1,1\n"),
            "events" => {
                _ = write_events(&root, &format!("{folder}/events.out.tfevents.1"), &[(1, 1.0)])
            }
            "own" => write(&root, &format!("{folder}/.firebox-run"), ""),
            _ => write(&root, &format!("{folder}/.firebox-lock"), ""),
        }
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(&root, root.path().join("loop")).unwrap();
    assert_eq!(Vec::from_iter(listing(&root).iter().map(|run| run["name"].clone())), expected);
}

#[test]
fn formats_and_checkpoints_in_any_subfolders_are_one_run() {
    check(&["a/checkpoints/saves", "a/logs/version_0/csv", "a/logs/version_0/events"], &["a"]);
    check(&["a/saves", "a/events", "b/checkpoints/saves", "b/csv"], &["a", "b"]);
    check(&["a/csv/version_0/csv", "a/tb/version_0/events"], &["a"]);
    check(&["a/ckpt/saves", "a/out/digits/version_0/csv", "a/out/digits/version_0/own"], &["a"]);
    check(&["a/logs/version_0/csv", "a/logs/version_0/own"], &["a"]);
    check(
        &["a/train/events", "a/validation/events", "b/events", "b/1700000000.25/events"],
        &["a", "b"],
    );
}

#[test]
fn versions_and_neighbours_stay_apart() {
    let versions = ["lightning_logs/version_2", "lightning_logs/version_10"];
    check(&["lightning_logs/version_10/csv", "lightning_logs/version_2/csv"], &versions);
    check(
        &["a/checkpoints/saves", "a/logs/version_0/csv", "a/logs/version_1/csv"],
        &["a", "a/logs/version_0"],
    );
    check(&["csv/csv", "tb/events", "old/saves"], &["csv", "old", "tb"]);
    check(&["a/events", "a/b/events", "c/train/events"], &["a", "a/b", "c/train"]);
}

#[test]
fn the_folders_of_keras_give_training_and_validation() {
    let root = tempdir().unwrap();
    write_events(&root, "train/events.out.tfevents.1", &[(1, 1.0)]);
    write_events(&root, "validation/events.out.tfevents.1", &[(1, 2.0)]);
    let metrics = &listing(&root)[0]["metrics"];
    assert_eq!([&metrics["loss"]["last"], &metrics["val/loss"]["last"]], [1.0, 2.0]);
}
