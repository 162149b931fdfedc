use std::fs;
use std::path::Path;

use firebox_checkpoint::internal::Store;
use firebox_checkpoint::{Fault, Saved};

use crate::{at, contents, iterations, run_with, save_all};

fn is_damaged(checkpoint: &Path) -> bool {
    let outcomes = [
        Saved::open(checkpoint).and_then(|saved| saved.verify()),
        Saved::open(checkpoint).and_then(|saved| saved.read().map(drop)),
    ];
    outcomes.iter().all(|outcome| outcome.as_ref().is_err_and(|e| e.find::<Fault>().is_some()))
}

#[test]
fn a_change_to_any_byte_is_noticed() {
    let run = run_with([at(1)]);
    let checkpoint = Saved::latest(&run).unwrap().path().to_owned();
    for (path, bytes) in contents(&checkpoint) {
        for index in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[index] ^= 1 << (index % 8);
            fs::write(&path, changed).unwrap();
            assert!(is_damaged(&checkpoint), "byte {index} of {path:?}");
        }
        fs::write(&path, bytes).unwrap();
    }
    assert!(!is_damaged(&checkpoint));
}

#[test]
fn a_damaged_newest_checkpoint_is_kept_aside_and_the_one_before_is_used() {
    let harms: [fn(&Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, vec![0; fs::read(file).unwrap().len()]).unwrap(),
        |file| fs::write(file, [fs::read(file).unwrap(), b" ".into()].concat()).unwrap(),
    ];
    let files = [
        "manifest.json",
        "manifest.sha256",
        "weights.safetensors",
        "state.safetensors",
        "state.cbor",
    ];
    for (harm, file) in harms.iter().flat_map(|harm| files.map(|file| (harm, file))) {
        let run = run_with([at(1), at(2)]);
        harm(&Saved::latest(&run).unwrap().path().join(file));

        let mut store = Store::open(&run).unwrap();
        assert_eq!(store.select().unwrap().unwrap().1, at(1));
        store.accept_selection().unwrap();
        let [warning] = &store.take_warnings()[..] else { panic!("expected one warning") };
        assert!(warning.contains(file) && warning.contains("is damaged"), "{warning}");
        let latest = firebox_checkpoint::read_weights(run.path().join("latest.safetensors"));
        assert_eq!(latest.unwrap()["linear.weight"].to_f64s(), [1.0; 3]);

        save_all(store, [at(2), at(3), at(4)]);
        assert_eq!(iterations(&run), [3, 4]);
        assert!(run.path().join("damaged-checkpoint-000002-iteration-2").is_dir());
    }
}

#[test]
fn a_run_with_only_damaged_checkpoints_never_starts_from_zero() {
    let run = run_with([at(1), at(2)]);
    for checkpoint in Saved::list(&run).unwrap() {
        fs::write(checkpoint.join("state.cbor"), "x").unwrap();
    }
    let before = contents(run.path());
    for _attempt in 0..2 {
        let error = Store::open(&run).unwrap().select().unwrap_err().to_string();
        assert!(error.starts_with("every checkpoint in"), "{error}");
        assert!(error.contains("state.cbor has 1 bytes, not"), "{error}");
    }
    assert_eq!(contents(run.path()), before);
}

#[test]
fn a_newer_format_is_refused_and_not_taken_for_damage() {
    let run = run_with([at(1), at(2)]);
    let manifest = Saved::latest(&run).unwrap().path().join("manifest.json");
    fs::write(manifest, r#"{"format": 3, "iteration": "elsewhere"}"#).unwrap();
    let before = contents(run.path());
    let error = Store::open(&run).unwrap_err();
    assert!(matches!(error.find(), Some(Fault::NewerFormat { format: 3, .. })));
    assert!(error.to_string().contains("has format 3, which is newer than format 2"), "{error}");
    assert_eq!(contents(run.path()), before);
}

#[test]
fn a_failed_save_is_reported_by_the_next_call() {
    let run = tempfile::tempdir().unwrap();
    let mut store = Store::open(run.path().join("gone")).unwrap();
    fs::remove_dir_all(run.path().join("gone")).unwrap();
    store.save(at(7)).unwrap();
    let error = store.save(at(8)).unwrap_err().to_string();
    assert!(error.starts_with("cannot save the checkpoint of iteration 7: "), "{error}");
}

#[test]
fn bad_paths_are_named() {
    let run = tempfile::tempdir().unwrap();
    let file = run.path().join("notes.txt");
    fs::write(&file, "not a checkpoint").unwrap();
    let errors = [
        (Store::open(&file).map(drop), "notes.txt"),
        (Store::open("").map(drop), "as a run folder"),
        (Saved::latest(&run).map(drop), "there is no checkpoint in"),
        (Saved::best(&run).map(drop), "has a score"),
        (Saved::open(run.path().join("absent")).map(drop), "cannot open"),
        (firebox_checkpoint::read_weights(&file).map(drop), "notes.txt as safetensors"),
    ];
    for (outcome, expected) in errors {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
