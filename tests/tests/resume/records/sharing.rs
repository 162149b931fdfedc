//! Runs that are started again, in a folder of logs that another may have used since.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;
use std::rc::Rc;

use firebox::dump::DumpConfig;
use firebox::events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};
use firebox::handlers::{Checkpoint, Log, Profile};
use firebox::loggers::{CsvLogger, Loggers, MemoryLogger, RunFolder, Status};
use firebox::{Attachment, Cx, Error, Limit, Outcome, Result};
use serde_json::{Value, json};

use super::{Logs, Program, leaving_alone, logged, logged_rate};
use crate::counter::{counter, failing_counter};
use crate::job::Job;
use crate::support::{assert_says, copy, folder, listening};

fn first_and_second(root: &Path) -> (Program, Program) {
    let first = Program::new(root.join("a"), Logs::Exact(root.join("logs")));
    let second = Program { iterations: 2, ..first.rival(root.join("b")) };
    (first, second)
}

#[test]
fn a_finished_run_touches_no_log_whoever_wrote_last() {
    let root = folder();
    let (logs, (first, second)) = (root.path().join("logs"), first_and_second(root.path()));
    first.run().unwrap();
    leaving_alone(&logs, || first.run().unwrap());
    leaving_alone(&logs, || Program { rate: 2, ..first.clone() }.run().unwrap());
    second.run().unwrap();
    leaving_alone(&logs, || first.run().and(second.run()).unwrap());
    assert_eq!((logged(&logs), logged_rate(&logs)), (vec![1, 2, 3, 4, 5, 6, 10, 20], 10));
}

#[test]
fn a_finished_run_makes_no_profile_dumps_or_logs() {
    let root = folder();
    let [a, records] = ["a", "records"].map(|name| root.path().join(name));
    let start = |name: &str, overwrites: bool| {
        let dumps = DumpConfig::in_dir(records.join(name).join("dumps")).overwrite(overwrites);
        let program = Program::new(&a, Logs::Numbered(records.join(name)));
        let program = Program { dumps: Some(dumps), ..program };
        let mut engine = program.engine().unwrap().0;
        engine.attach(Profile::in_dir(records.join(name).join("profile")).skip(0)).unwrap();
        program.finish(&mut engine).unwrap();
    };
    start("first", false);
    let second = Program::new(root.path().join("b"), Logs::Numbered(root.path().join("logs")));
    let dumps = DumpConfig::in_dir(records.join("first/dumps")).overwrite(true);
    Program { dumps: Some(dumps), ..second }.run().unwrap();
    for (name, overwrites) in [("first", false), ("first", true), ("elsewhere", false)] {
        leaving_alone(&records, || start(name, overwrites));
    }
    assert!(!records.join("elsewhere").exists());
}

/// Calls its closure after the last checkpoint, and before `Log` finishes.
struct AtFinish<F>(F);

impl<F: FnMut(), B, U, T, O> Attachment<B, U, T, O> for AtFinish<F> {
    fn name(&self) -> String {
        "at finish".into()
    }

    fn trigger(&self) -> Trigger {
        Trigger::never()
    }

    fn handle(&mut self, _: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, _: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        self.0();
        Ok(())
    }
}

#[test]
fn a_finished_run_writes_the_rows_that_a_kill_left_out_and_only_once() {
    for has_second_run in [false, true] {
        let root = folder();
        let [logs, killed] = ["logs", "killed"].map(|name| root.path().join(name));
        let (first, second) = first_and_second(root.path());
        // As a kill leaves them: without the rows that the last checkpoint has yet to write. The
        // lock on their folder keeps the loggers from writing those before it is taken.
        let (mut engine, loggers) = first.engine().unwrap();
        let (from, to, lock) = (logs.clone(), killed.clone(), Rc::new(Cell::new(None)));
        let held = lock.clone();
        let hold_logs = move |_: &mut Cx<'_, _, _, _, _>| {
            loggers.flush()?;
            copy(&from, &to);
            let folder = File::open(&from)?;
            folder.lock()?;
            held.set(Some(folder));
            Ok(())
        };
        engine.on(ITERATION_COMPLETED.once(5), hold_logs).unwrap();
        engine.attach(AtFinish(move || drop(lock.take()))).unwrap();
        first.finish(&mut engine).unwrap();
        drop(engine);
        fs::remove_dir_all(&logs).unwrap();
        fs::rename(&killed, &logs).unwrap();

        if has_second_run {
            second.run().unwrap();
        }
        first.run().unwrap();
        let between: &[u64] = if has_second_run { &[10, 20] } else { &[] };
        assert_eq!(logged(&logs), [&[1, 2, 3, 4], between, &[5, 6]].concat());
        assert_eq!(logged_rate(&logs), if has_second_run { 10 } else { 1 });
        leaving_alone(&logs, || first.run().unwrap());
    }
}

#[test]
fn a_score_that_is_logged_after_the_run_is_there_once() {
    let root = folder();
    let (logs, (program, _)) = (root.path().join("logs"), first_and_second(root.path()));
    let run_and_test = || {
        let (mut engine, loggers) = program.engine().unwrap();
        program.finish(&mut engine).unwrap();
        loggers.log_metrics(6, [("x", 99.0)]).unwrap();
        loggers.finalize(Status::Success).unwrap();
    };
    run_and_test();
    leaving_alone(&logs, run_and_test);
    assert_eq!(logged(&logs), [1, 2, 3, 4, 5, 6, 99]);
}

#[test]
fn a_resumed_or_extended_run_keeps_a_second_runs_rows_and_repeats_none_of_its_own() {
    let root = folder();
    let (logs, (first, second)) = (root.path().join("logs"), first_and_second(root.path()));
    first.fail_at(4);
    second.run().unwrap();
    let (_, said) = listening(|| first.fail_at(6));
    assert_says(said, &["WARN", "another run has written to the csv log"]);
    first.run().unwrap();
    assert_eq!(logged(&logs), [1, 2, 3, 10, 20, 4, 5, 6]);

    Program { iterations: 3, ..second }.run().unwrap();
    Program { iterations: 7, ..first }.run().unwrap();
    assert_eq!((logged(&logs), logged_rate(&logs)), (vec![1, 2, 3, 10, 20, 4, 5, 6, 30, 7], 10));
}

#[test]
fn a_run_in_format_1_keeps_a_second_runs_rows() {
    let (run, job) = (folder(), Job::default());
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/resume/format-1"), run.path());
    let logs = run.path().join("logs/version_0");
    Program { checkpoints: None, ..Program::new("", Logs::Exact(logs.clone())) }.run().unwrap();
    let before = fs::read_to_string(logs.join("metrics.jsonl")).unwrap();
    assert_eq!(job.run(run.path()).unwrap(), Outcome::Finished);
    assert!(fs::read_to_string(logs.join("metrics.jsonl")).unwrap().starts_with(&before));
    assert_eq!(logged(&logs), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_record_from_before_the_run_is_not_taken_for_another_runs() {
    let root = folder();
    let (logs, (program, _)) = (root.path().join("logs"), first_and_second(root.path()));
    for (fails_at, rate) in [(Some(4), 1), (None, 10)] {
        let program = Program { fails_at, rate, ..program.clone() };
        let (mut engine, loggers) = program.engine().unwrap();
        loggers.log_metrics(0, [("x", 0.0)]).and(loggers.flush()).unwrap();
        assert_eq!(program.finish(&mut engine).is_ok(), fails_at.is_none());
    }
    assert_eq!(logged(&logs), [0, 1, 2, 30, 40, 50, 60]);
}

#[test]
fn a_start_that_is_refused_writes_no_hyperparams() {
    let root = folder();
    let (logs, (program, _)) = (root.path().join("logs"), first_and_second(root.path()));
    program.fail_at(4);
    leaving_alone(&logs, || {
        let (engine, loggers) = program.engine().unwrap();
        loggers.log_hyperparams(&json!({"rate": 2})).unwrap();
        assert_says(program.finish(&mut engine.with_seed(99)).unwrap_err(), &["seed"]);
    });
}

#[test]
fn a_resume_names_the_hyperparams_that_differ_and_goes_on() {
    let run = folder();
    let start = |fails_at, hyperparams: Value, early: Value| {
        let csv = CsvLogger::new(RunFolder::exact(run.path().join("logs")));
        let loggers = Loggers::builder().with(MemoryLogger::new()).with(csv).build();
        loggers.log_hyperparams(&early).unwrap();
        let mut engine = failing_counter(Checkpoint::in_dir(run.path()).every(1), fails_at);
        engine.attach(Log::to(loggers).hyperparams(&hyperparams).unwrap()).unwrap();
        listening(|| engine.run(0..6, Limit::epochs(1)).unwrap_err()).1
    };
    let first = json!({"adam": {"beta": 0.9, "eps": 1e-8}, "gone": true, "width": 3});
    start(2, first.clone(), json!({"seed": 1}));
    let said = start(3, first, json!({"seed": 1}));
    assert!(!said.contains("WARN"), "{said}");

    let second = json!({"adam": {"beta": 0.8, "eps": 1e-8}, "new": "yes", "width": 3});
    let said = start(4, second.clone(), json!({"seed": 2}));
    let differences = [
        "`adam/beta` was 0.9 and is 0.8",
        "`gone` was true and is not set",
        "`new` was not set and is yes",
        "`seed` was 1 and is 2",
    ];
    assert_says(&said, &differences);
    assert!(said.matches("WARN").count() == 1 && !said.contains("eps"), "{said}");
    assert_says(fs::read_to_string(run.path().join("logs/hparams.yaml")).unwrap(), &["beta: 0.8"]);

    let said = start(5, second, json!({"seed": 2}));
    assert!(!said.contains("WARN"), "{said}");
}

#[test]
fn a_hyperparam_that_the_run_itself_changes_is_no_difference() {
    let run = folder();
    let start = |epochs| {
        let loggers = Loggers::from(MemoryLogger::new());
        let mut engine = counter(Checkpoint::in_dir(run.path())).0;
        engine.attach(Log::to(&loggers).hyperparams(&json!({"phase": 1})).unwrap()).unwrap();
        let next_phase = move |_: &mut Cx<'_, _, _, _, _>| {
            Ok(loggers.log_hyperparams(&json!({"phase": 2, "found": epochs}))?)
        };
        engine.on(EPOCH_COMPLETED.once(1), next_phase).unwrap();
        listening(|| engine.run(0..2, Limit::epochs(epochs)).unwrap()).1
    };
    start(1);
    let said = start(2);
    assert!(said.contains("resuming") && !said.contains("WARN"), "{said}");
}
