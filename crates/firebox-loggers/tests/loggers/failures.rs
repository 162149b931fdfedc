use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use firebox_core::{Error, Persist, Result};
use firebox_loggers::{CsvLogger, Failures, Logger, Loggers, RunFolder, Scalars, Stamp, Status};

use crate::support::{Console, Spy, eventually, read};

struct Broken(fn() -> Result<()>);

impl Logger for Broken {
    fn log_metrics(&mut self, _: Stamp, _: &Scalars) -> Result<()> {
        self.0()
    }
}

#[test]
fn every_failure_is_reported_and_the_others_go_on() {
    let spy = Spy::default();
    let loggers = Loggers::builder()
        .with(Broken(|| Err(Error::new("no ink"))))
        .with(spy.clone())
        .with(Broken(|| panic!("a bug")))
        .build();
    (0..2).for_each(|step| loggers.log_metrics(step, [("a", 1.0)]).unwrap());
    let error = loggers.finalize(Status::Success).unwrap_err();
    assert_eq!(
        error.to_string(),
        "logger 0 (Broken) did not write 2 records: no ink; \
         logger 2 (Broken) did not write 2 records: panicked: a bug"
    );
    assert_eq!(error.find::<Failures>().unwrap().iter().count(), 2);
    assert_eq!(spy.calls().len(), 3);
}

#[test]
fn with_no_subscriber_a_warning_goes_to_standard_error() {
    // Other tests set a global subscriber, so this needs a process of its own.
    const IS_CHILD: &str = "FIREBOX_TEST_UNHEARD";
    if env::var_os(IS_CHILD).is_some() {
        let loggers = Loggers::from(Broken(|| Err(Error::new("no ink"))));
        loggers.log_metrics(1, [("a", 1.0)]).unwrap();
        return assert!(loggers.finalize(Status::Success).is_err());
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let said = child.arg("with_no_subscriber").env(IS_CHILD, "1").output().unwrap().stderr;
    let warning = "firebox: warning: the Broken logger is losing records: no ink\n";
    assert_eq!(String::from_utf8_lossy(&said), warning);
}

#[test]
fn a_stuck_logger_holds_up_neither_logging_nor_saving_nor_the_others() {
    let ((stuck, release), quick) = (Spy::stuck(), Spy::default());
    let loggers = Loggers::builder().with(stuck.clone()).with(quick.clone()).build();
    (0..1000).for_each(|step| loggers.log_metrics(step, [("a", 1.0)]).unwrap());
    let saved = loggers.save().unwrap();
    eventually(|| quick.calls().len() == 1000);
    assert_eq!(stuck.calls().len(), 0);

    let heir = Spy::default();
    let mut resumed = Loggers::from(heir.clone());
    resumed.load(&saved).unwrap();
    resumed.finalize(Status::Success).unwrap();
    drop(release);
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(stuck.calls(), quick.calls());
    assert_eq!(heir.calls(), quick.calls(), "the saved state holds what was waiting");
}

/// Counts its rows, and takes its time over each flush or fails it.
struct Sluggish {
    rows: u64,
    is_away: bool,
}

impl Logger for Sluggish {
    fn log_metrics(&mut self, _: Stamp, _: &Scalars) -> Result<()> {
        self.rows += 1;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        thread::sleep(Duration::from_millis(2));
        if self.is_away { Err(Error::new("no answer")) } else { Ok(()) }
    }
}

fn flood(is_away: bool) -> (Result<()>, u64) {
    let loggers =
        Loggers::builder().with(Sluggish { rows: 0, is_away }).backlog_limit(10_000).build();
    (0..1000).for_each(|step| loggers.log_metrics(step, [("a", 1.0)]).unwrap());
    let ended = loggers.finalize(Status::Success);
    (ended, loggers[0].with(|logger: &mut Sluggish| logger.rows).unwrap())
}

#[test]
fn a_slow_logger_slows_logging_and_loses_nothing() {
    let (ended, rows) = flood(false);
    ended.unwrap();
    assert_eq!(rows, 1000);
}

#[test]
fn records_past_the_backlog_limit_of_a_logger_that_is_away_are_counted() {
    let (console, _listening) = Console::listen();
    let (ended, rows) = flood(true);
    assert_eq!(console.text().matches("is losing records").count(), 1);
    let (error, dropped) = (ended.unwrap_err().to_string(), 1000 - rows);
    assert!(error.contains(&format!("did not write {dropped} records: it fell more")), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_warns_at_once_fails_the_end_and_loses_nothing() {
    use std::io;

    for file in ["metrics.csv", "metrics.jsonl"] {
        let (console, _listening) = Console::listen();
        let run = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/dev/full", run.path().join(file)).unwrap();
        let loggers = crate::support::file_loggers(&RunFolder::exact(&run));
        loggers.log_metrics(1, [("a", 1.0)]).unwrap();
        eventually(|| console.text().contains("No space left"));
        loggers.log_metrics(2, [("a", 2.0)]).unwrap();

        let error = loggers.finalize(Status::Interrupted).unwrap_err();
        assert!(error.to_string().contains("did not write 2 records"), "{error}");
        assert_eq!(error.find::<io::Error>().unwrap().kind(), io::ErrorKind::StorageFull);
        assert_eq!(error.find::<Failures>().unwrap().iter().count(), 1);
        assert_eq!(console.text().matches("WARN").count(), 1);

        fs::remove_file(run.path().join(file)).unwrap();
        let mut resumed = crate::support::file_loggers(&RunFolder::exact(&run));
        resumed.load(&loggers.save().unwrap()).unwrap();
        resumed.finalize(Status::Success).unwrap();
        assert_eq!(read(&run, "metrics.csv"), "a,step\r\n1.0,1\r\n2.0,2\r\n");
        assert_eq!(read(&run, "metrics.jsonl").lines().count(), 2);
    }
}

#[test]
fn a_logger_that_recovers_writes_what_it_owes() {
    let logs = tempfile::tempdir().unwrap();
    let run = logs.path().join("run");
    fs::write(&run, "in the way").unwrap();
    let loggers = Loggers::from(CsvLogger::new(RunFolder::exact(&run)));
    loggers.log_metrics(1, [("a", 1.0)]).unwrap();
    assert!(loggers.flush().unwrap_err().to_string().contains("cannot create"));

    fs::remove_file(&run).unwrap();
    eventually(|| run.join("metrics.csv").exists());
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(read(&run, "metrics.csv"), "a,step\r\n1.0,1\r\n");
}
