//! Logs, dumps and run folders that are removed while their run goes on.

use std::fs;
use std::path::{Path, PathBuf};

use firebox::dump::DumpConfig;
use firebox::handlers::Profile;
use firebox::{Outcome, Result};

use super::{Logs, Program, logged, logged_rate};
use crate::event_files::event_files;
use crate::support::{assert_says, contents, folder, listening, wait_for_checkpoint};

/// Runs `program`, and calls `meddle` once three rows and all checkpoints so far are on the disk.
fn run_with(program: &Program, meddle: impl Fn() + 'static) -> (Result<Outcome>, String) {
    let (mut engine, loggers) = program.engine().unwrap();
    let checkpoints = program.checkpoints.clone();
    if let Some(checkpoints) = &checkpoints {
        engine.attach(Profile::in_dir(checkpoints.join("profile")).skip(0)).unwrap();
    }
    let in_fourth_step = firebox::events::ITERATION_COMPLETED.once(4);
    let hook = move |_: &mut firebox::Cx<'_, _, _, _, _>| {
        checkpoints.iter().for_each(|folder| wait_for_checkpoint(folder, 2));
        loggers.flush()?;
        meddle();
        Ok(())
    };
    engine.on(in_fourth_step, hook).unwrap();
    listening(|| program.finish(&mut engine))
}

fn delete_logs(dir: &Path) {
    let named = ["metrics.csv", "metrics.jsonl", "hparams.yaml", "hparams.json"];
    let paths = event_files(dir).into_iter().chain(named.map(|name| dir.join(name)));
    paths.for_each(|path| fs::remove_file(path).unwrap());
}

#[test]
fn a_log_that_is_deleted_is_begun_anew_with_a_warning() {
    let removals: [fn(&Path); 2] = [delete_logs, |dir| fs::remove_dir_all(dir).unwrap()];
    for remove in removals {
        let root = folder();
        let logs = root.path().join("logs");
        let program = Program::new(root.path().join("a"), Logs::Exact(logs.clone()));
        let doomed = logs.clone();
        let (outcome, said) = run_with(&program, move || remove(&doomed));
        assert_eq!(outcome.unwrap(), Outcome::Finished);
        for kind in ["csv", "jsonl", "tensorboard"] {
            assert_says(&said, &[&format!("the {kind} log in {} was deleted", logs.display())]);
        }
        assert_eq!((logged(&logs), logged_rate(&logs)), (vec![4, 5, 6], 1));
        assert_says(
            String::from_utf8_lossy(&fs::read(&event_files(&logs)[0]).unwrap()),
            &["brain.Event:2", "session_start_info"],
        );

        Program { iterations: 7, ..program }.run().unwrap();
        assert_eq!(logged(&logs), [4, 5, 6, 7]);
    }
}

#[test]
fn a_run_whose_folder_was_taken_writes_nothing_into_the_new_runs_files() {
    let removals: [fn(&Path); 2] = [
        |run| fs::remove_dir_all(run).unwrap(),
        // As `rm -r run/*` does, this leaves the hidden files.
        |run| {
            let paths = run.read_dir().unwrap().map(|entry| entry.unwrap().path());
            for path in paths.filter(|p| !p.file_name().unwrap().to_str().unwrap().starts_with('.'))
            {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
            }
        },
    ];
    let layouts: [fn(PathBuf) -> Logs; 2] = [Logs::Exact, Logs::Numbered];
    for (removal, layout) in (0..2).flat_map(|r| layouts.map(|l| (r, l))) {
        let remove = removals[removal];
        for (saves, dumps) in [(true, false), (false, false), (false, true)] {
            let root = folder();
            let run = root.path().join("run");
            let old = Program {
                checkpoints: saves.then(|| run.join("saves")),
                dumps: dumps.then(|| DumpConfig::in_dir(run.join("dumps"))),
                ..Program::new("", layout(run.clone()))
            };
            let (new, (send, receive)) =
                (Program { rate: 10, ..old.clone() }, std::sync::mpsc::channel());
            let taken = run.clone();
            let (outcome, said) = run_with(&old, move || {
                remove(&taken);
                new.run().unwrap();
                send.send(contents(&taken)).unwrap();
            });

            let (mut theirs, mut now) = (receive.recv().unwrap(), contents(&run));
            // Where the hidden files stay, the status is the old run's until that has ended.
            if removal == 1 {
                for files in [&mut theirs, &mut now] {
                    files.retain(|path, _| !path.ends_with(".firebox-status"));
                }
            }
            if matches!(old.logs, Logs::Numbered(_)) && !saves {
                assert_eq!(outcome.is_ok(), !dumps);
                assert!(logged(&run.join("version_1")).starts_with(&[4]));
                now.retain(|path, _| !path.starts_with(run.join("version_1")));
            } else {
                assert_says(format!("{} {said}", outcome.unwrap_err()), &["another run"]);
            }
            assert_eq!(Vec::from_iter(now.keys()), Vec::from_iter(theirs.keys()));
            assert!(now == theirs, "a file has changed");
        }
    }
}

#[test]
fn a_fixed_folder_that_a_new_start_could_take_is_not_made_again() {
    let root = folder();
    let logs = root.path().join("logs");
    let program = Program { checkpoints: None, ..Program::new("", Logs::Exact(logs.clone())) };
    let doomed = logs.clone();
    let (outcome, _) = run_with(&program, move || fs::remove_dir_all(&doomed).unwrap());
    assert_says(outcome.unwrap_err(), &["did not write 3 records", "logs was removed"]);
    assert!(!logs.exists());
}
