//! Runs that go on from a copy of another's checkpoints.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use firebox::checkpoint::Saved;
use firebox::dump::{DumpConfig, Side};
use firebox::handlers::Log;
use firebox::loggers::{Logger, Scalars, Stamp};
use firebox::{Outcome, Record, Result};

use super::{Logs, Program, leaving_alone, logged, logged_rate};
use crate::support::{assert_says, copy, folder, listening};

/// Copies only the last checkpoint of `iteration`.
fn fork(from: &Path, iteration: u64, to: &Path) {
    let is_wanted = |path: &&PathBuf| Saved::open(path).unwrap().summary().iteration == iteration;
    let all = Saved::list(from).unwrap();
    let checkpoint = all.iter().rfind(is_wanted).unwrap();
    copy(checkpoint, &to.join(checkpoint.file_name().unwrap()));
}

#[test]
fn a_fork_logs_in_a_new_version_and_resumes_there() {
    let root = folder();
    let [a, b, logs] = ["a", "b", "logs"].map(|name| root.path().join(name));
    let original = Program::new(&a, Logs::Numbered(logs.clone()));
    original.run().unwrap();
    fork(&a, 2, &b);
    leaving_alone(&logs.join("version_0"), || {
        original.rival(&b).fail_at(6);
        original.rival(&b).run().unwrap();
    });
    // It may begin with rows that had not been written when the checkpoint was taken.
    let mut rows = logged(&logs.join("version_1"));
    rows.retain(|&x| x > 2);
    assert_eq!((rows, logged_rate(&logs.join("version_1"))), (vec![30, 40, 50, 60], 10));

    Program { iterations: 7, ..original }.run().unwrap();
    assert_eq!(logged(&logs.join("version_0")), [1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(logs.read_dir().unwrap().count(), 2);
}

#[test]
fn a_fork_into_the_same_fixed_folder_appends_and_says_so() {
    let root = folder();
    let [a, b, logs] = ["a", "b", "logs"].map(|name| root.path().join(name));
    let original = Program::new(&a, Logs::Exact(logs.clone()));
    original.run().unwrap();
    fork(&a, 2, &b);
    let (_, said) = listening(|| original.rival(&b).fail_at(6));
    assert_says(said, &["WARN", "which this one was copied from", "a folder of its own"]);
    original.rival(&b).run().unwrap();
    assert_eq!(logged(&logs), [1, 2, 3, 4, 5, 6, 30, 40, 50, 60]);
    assert_eq!(logged_rate(&logs), 1);
}

#[test]
fn a_fork_of_a_finished_run_logs_nothing() {
    let root = folder();
    let [a, b, logs] = ["a", "b", "logs"].map(|name| root.path().join(name));
    let original = Program::new(&a, Logs::Numbered(logs.clone()));
    original.run().unwrap();
    fork(&a, 6, &b);
    leaving_alone(&logs, || original.rival(&b).run().unwrap());
}

#[test]
fn a_fork_of_format_1_leaves_the_originals_logs_alone() {
    let root = folder();
    let [a, b] = ["a", "b"].map(|name| root.path().join(name));
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/resume/format-1"), &a);
    fork(&a, 4, &b);
    fs::rename(a.join("logs"), root.path().join("logs")).unwrap();
    // The job logs in its run folder.
    std::os::unix::fs::symlink(root.path().join("logs"), b.join("logs")).unwrap();
    let job = crate::job::Job::default();
    let mut trainer = job.trainer(&b, |_| Ok(())).unwrap();
    let outcome = leaving_alone(&b.join("logs/version_0"), || trainer.run(job.data(), job.limit));
    assert_eq!(outcome.unwrap(), Outcome::Finished);
    assert!(b.join("logs/version_1/metrics.csv").exists());
}

#[test]
fn copied_checkpoints_leave_the_logs_to_the_original_and_moved_ones_take_them_along() {
    let root = folder();
    let [a, b, c, d, logs] = ["a", "b", "c", "d", "logs"].map(|name| root.path().join(name));
    let original = Program::new(&a, Logs::Numbered(logs.clone()));
    original.fail_at(4);
    copy(&a, &b);
    copy(&a, &d);
    leaving_alone(&logs.join("version_0"), || original.rival(&b).run().unwrap());
    assert!(logged(&logs.join("version_1")).ends_with(&[30, 40, 50, 60]));

    fs::rename(&a, &c).unwrap();
    original.rival(&c).run().unwrap();
    assert_eq!(logged(&logs.join("version_0")), [1, 2, 30, 40, 50, 60]);
    leaving_alone(&logs.join("version_0"), || original.rival(&d).run().unwrap());
}

#[test]
fn logs_that_were_copied_with_their_checkpoints_are_gone_on_in() {
    let layouts = [
        ["a/saves", "a/logs", "b/saves", "b/logs"],
        ["a", "a", "b", "b"],
        ["saves/a", "logs/a", "saves/b", "logs/b"],
    ];
    for layout in layouts {
        let root = folder();
        let [a, a_logs, b, b_logs] = layout.map(|name| root.path().join(name));
        let dumps = |logs: &Path| Some(DumpConfig::in_dir(logs.join("dumps")));
        let original = Program::new(&a, Logs::Exact(a_logs.clone()));
        Program { dumps: dumps(&a_logs), ..original.clone() }.fail_at(4);
        copy(&a, &b);
        copy(&a_logs, &b_logs);
        let (logs, dumps) = (Logs::Exact(b_logs.clone()), dumps(&b_logs));
        leaving_alone(&a_logs, || Program { logs, dumps, ..original.rival(&b) }.run().unwrap());
        assert_eq!(logged(&b_logs), [1, 2, 30, 40, 50, 60], "{layout:?}");
        assert_eq!(Side::open(b_logs.join("dumps")).unwrap().names().len(), 6);
    }
}

#[test]
fn a_fork_is_refused_the_originals_dumps() {
    for copies_all in [false, true] {
        let root = folder();
        let [a, b, dumps, own] = ["a", "b", "dumps", "own"].map(|name| root.path().join(name));
        let original = Program::new(&a, Logs::Numbered(root.path().join("logs")));
        let original = Program { dumps: Some(DumpConfig::in_dir(&dumps)), ..original };
        original.fail_at(4);
        if copies_all {
            copy(&a, &b)
        } else {
            fork(&a, 2, &b)
        }
        let error = leaving_alone(&dumps, || original.rival(&b).run().unwrap_err());
        assert_says(error, &["the run that this one was copied from", "choose another folder"]);

        Program { dumps: Some(DumpConfig::in_dir(&own)), ..original.rival(&b) }.run().unwrap();
        original.run().unwrap();
        let count = |dir| Side::open(dir).unwrap().names().len();
        assert_eq!((count(&dumps), count(&own)), (6, 4));
    }
}

/// A user's logger that takes its destination back when it is loaded.
#[derive(Clone, Default)]
struct Rewinding(Arc<Mutex<Vec<u64>>>, Option<usize>);

impl Logger for Rewinding {
    fn log_metrics(&mut self, at: Stamp, _: &Scalars) -> Result<()> {
        self.0.lock().unwrap().push(at.step);
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        self.0.lock().unwrap().truncate(self.1.take().unwrap_or(usize::MAX));
        Ok(())
    }

    fn save(&self) -> Result<Option<Record>> {
        Record::new().with("rows", &self.0.lock().unwrap().len()).map(Some)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.1 = Some(record.get("rows")?);
        Ok(())
    }
}

#[test]
fn a_fork_does_not_rewind_a_users_logger() {
    let (root, logger) = (folder(), Rewinding::default());
    let [a, b, logs] = ["a", "b", "logs"].map(|name| root.path().join(name));
    let run = |program: &Program| {
        let engine = program.engine().unwrap().0;
        let log = Log::to(logger.clone()).every(1).named("own");
        program.finish(&mut engine.with(log).unwrap()).unwrap();
    };
    let original = Program::new(&a, Logs::Numbered(logs));
    run(&original);
    fork(&a, 2, &b);
    run(&Program { iterations: 3, ..original.rival(&b) });
    assert!(logger.0.lock().unwrap().starts_with(&[1, 2, 3, 4, 5, 6]));
}
