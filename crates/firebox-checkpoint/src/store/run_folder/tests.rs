//! Fault injection: each file operation of a save fails in turn.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use firebox_core::{HostTensor, Record, Role};

use super::*;
use crate::names::{BEST, BEST_AVERAGED, LATEST, LATEST_AVERAGED};
use crate::{Goal, Score, read_weights};

const STABLE_NAMES: [&str; 4] = [BEST, BEST_AVERAGED, LATEST, LATEST_AVERAGED];

type Log = Arc<Mutex<Vec<String>>>;

/// Each is better than the one before, so that a save replaces all stable names.
fn snapshot(iteration: u64) -> Snapshot {
    let tensor = || HostTensor::from(vec![iteration as f32; 20_000]);
    let model = Record::new().with_tensor("a", tensor()).with_tensor("b", tensor());
    let model = model.with_child("optimizer", Record::new().with_tensor("state", tensor()));
    let average = Record::new().with_role(Role::Average).with_tensor("a", tensor());
    let learner = Record::new().with_child("model", model.with_role(Role::Weight));
    let state = Record::new().with_child("user", learner.with_child("average", average));
    let mut summary = Summary::new(iteration, 1);
    summary.score = Some(Score::new("accuracy", Goal::Maximize, iteration as f64));
    Snapshot::new(summary, vec![state]).unwrap()
}

fn keeping_one(iteration: u64) -> Save {
    Save {
        snapshot: snapshot(iteration),
        retention: Retention { last: 1, best: 1, milestones: None },
        ranked_by: None,
    }
}

/// A run folder that holds iteration 1, on a disk that refuses the operations that `refuses` picks.
fn folder_on_failing_disk(
    folder: &Path,
    refuses: impl Fn(usize, &str) -> bool + Send + Sync + 'static,
) -> (RunFolder, Log) {
    let mut run = RunFolder::open(folder, Disk::default()).unwrap();
    run.save(keeping_one(1)).unwrap();
    let (log, root) = (Log::default(), folder.to_owned());
    let heard = log.clone();
    run.disk.hook = Some(Arc::new(move |verb, path| {
        let mut log = heard.lock().unwrap();
        let path = path.strip_prefix(&root).unwrap().display().to_string();
        log.push(format!("{verb} {}", path.replace(SCRATCH, "~").replace('\\', "/")));
        if refuses(log.len() - 1, verb) { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }));
    (run, log)
}

fn operations_of_a_save() -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let (mut run, log) = folder_on_failing_disk(folder.path(), |_, _| false);
    run.save(keeping_one(2)).unwrap();
    log.lock().unwrap().clone()
}

fn iteration_behind(folder: &Path, stable_name: &str) -> u64 {
    read_weights(folder.join(stable_name)).unwrap()["b"].to_f64s()[19_999] as u64
}

#[test]
fn a_checkpoint_is_durable_before_its_rename_and_that_before_any_deletion() {
    let mut operations = operations_of_a_save();
    operations.retain(|line| !line.starts_with("write") && !line.starts_with("create"));
    let expected = "\
        sync ~checkpoint-000002-iteration-2/weights.safetensors\n\
        sync ~checkpoint-000002-iteration-2/averaged.safetensors\n\
        sync ~checkpoint-000002-iteration-2/state.safetensors\n\
        sync ~checkpoint-000002-iteration-2/state.cbor\n\
        sync ~checkpoint-000002-iteration-2/manifest.json\n\
        sync ~checkpoint-000002-iteration-2/manifest.sha256\n\
        sync ~checkpoint-000002-iteration-2\n\
        rename ~checkpoint-000002-iteration-2\n\
        sync \n\
        link ~best.safetensors\n\
        rename ~best.safetensors\n\
        remove ~best.safetensors\n\
        link ~best.averaged.safetensors\n\
        rename ~best.averaged.safetensors\n\
        remove ~best.averaged.safetensors\n\
        link ~latest.safetensors\n\
        rename ~latest.safetensors\n\
        remove ~latest.safetensors\n\
        link ~latest.averaged.safetensors\n\
        rename ~latest.averaged.safetensors\n\
        remove ~latest.averaged.safetensors\n\
        rename checkpoint-000001-iteration-1\n\
        remove ~checkpoint-000001-iteration-1";
    assert_eq!(operations.join("\n"), expected);
}

#[test]
fn whichever_operation_fails_a_whole_checkpoint_remains() {
    let operations = operations_of_a_save();
    let commit = operations.iter().position(|line| line.starts_with("rename")).unwrap();
    let pruning = operations.iter().position(|line| line.starts_with("rename check")).unwrap();
    for (failing, operation) in operations.iter().enumerate() {
        // After a crash nothing more happens, not even the cleaning up.
        for is_crash in [false, true] {
            let case = format!("`{operation}`, crash: {is_crash}");
            let temporary = tempfile::tempdir().unwrap();
            let folder = temporary.path();
            let refuses = move |index, _: &str| index == failing || is_crash && index > failing;
            let (mut run, _) = folder_on_failing_disk(folder, refuses);
            match run.save(keeping_one(2)) {
                Ok(()) if failing >= pruning => assert_eq!(run.warnings.len(), 1, "{case}"),
                Ok(()) => assert!(operation.starts_with("link") && !is_crash, "{case}"),
                Err(error) => {
                    assert!(failing < pruning, "{case}");
                    let cause = error.find::<io::Error>().map(io::Error::kind);
                    assert_eq!(cause, Some(ErrorKind::StorageFull), "{case}");
                }
            }
            drop(run);
            for path in Saved::list(folder).unwrap() {
                Saved::open(path).and_then(|saved| saved.verify()).expect(&case);
            }
            assert!([1, 2].contains(&iteration_behind(folder, BEST)), "{case}");

            let newest = if failing > commit { 2 } else { 1 };
            let mut run = RunFolder::open(folder, Disk::default()).unwrap();
            assert_eq!(run.select().unwrap().unwrap().1, snapshot(newest), "{case}");
            run.accept_selection().unwrap();
            assert_eq!(run.warnings, [""; 0], "{case}");
            assert_eq!(STABLE_NAMES.map(|name| iteration_behind(folder, name)), [newest; 4]);

            run.save(keeping_one(3)).unwrap();
            let mut left = names::all_in(folder).unwrap();
            left.sort();
            let third = names::checkpoint(newest + 1, 3);
            let hidden = [names::RUN_ID, names::LOCK];
            let shown = [BEST_AVERAGED, BEST, &third, LATEST_AVERAGED, LATEST];
            assert_eq!(left, [&hidden[..], &shown].concat(), "{case}");
        }
    }
}

#[test]
fn saving_goes_on_once_the_disk_has_room_again() {
    for failing in 0..operations_of_a_save().len() {
        let folder = tempfile::tempdir().unwrap();
        let (mut run, _) = folder_on_failing_disk(folder.path(), move |index, _| index == failing);
        let _ = run.save(keeping_one(2));
        run.save(keeping_one(3)).unwrap();
        assert_eq!(Saved::list(folder.path()).unwrap().len(), 1, "operation {failing}");
        assert_eq!(iteration_behind(folder.path(), BEST), 3, "operation {failing}");
        assert_eq!(run.undeleted, [].into(), "operation {failing}");
    }
}

#[test]
fn a_full_disk_gets_back_the_space_of_the_failed_save() {
    let folder = tempfile::tempdir().unwrap();
    let (mut run, _) = folder_on_failing_disk(folder.path(), |n, verb| n > 3 && verb == "write");
    let error = run.save(keeping_one(2)).unwrap_err().to_string();
    assert!(
        error.starts_with("cannot save the checkpoint of iteration 2: cannot write"),
        "{error}"
    );
    assert!(names::all_in(folder.path()).unwrap().iter().all(|name| !name.starts_with(SCRATCH)));
}

#[test]
fn stable_names_are_copies_where_there_are_no_hard_links() {
    let folder = tempfile::tempdir().unwrap();
    let (mut run, _) = folder_on_failing_disk(folder.path(), |_, verb| verb == "link");
    run.save(keeping_one(2)).unwrap();
    assert_eq!([BEST, LATEST].map(|name| iteration_behind(folder.path(), name)), [2, 2]);
}
