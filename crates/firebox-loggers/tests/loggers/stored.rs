//! `tests/fixtures/format-1` holds a log that the runs `a` and `b` wrote in turn, and a serialised
//! collection. Every later version must read them, so they are never written again.

use std::fs;
use std::path::Path;

use firebox_core::Record;
use firebox_loggers::{CsvLogger, Logger, Loggers, RunFolder, Status};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::read;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const LEDGER: &str = ".firebox-writers-csv";

fn copy_of_logs() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for file in [".firebox-run", LEDGER, "metrics.csv"] {
        fs::copy(Path::new(FORMAT_1).join("logs").join(file), dir.path().join(file)).unwrap();
    }
    dir
}

/// How many rows are left when `writer` resumes from a checkpoint that it took at `rows`.
fn rows_after_resume(dir: &TempDir, writer: &str, rows: u64) -> usize {
    let mark = [
        ("claim", json!({"version": {"text": ""}, "id": read(dir, ".firebox-run")})),
        ("position", json!({"columns": ["loss", "step"], "rows": rows})),
        ("writer", json!(writer)),
        ("stretch", json!(format!("{writer}1"))),
        ("original", Value::Null),
        ("written", json!({})),
        ("hyperparams", json!({})),
    ];
    let mark = mark.iter().fold(Record::new(), |all, (key, value)| all.with(key, value).unwrap());
    let mut logger = CsvLogger::new(RunFolder::exact(dir));
    logger.load(&mark).and_then(|()| logger.open()).unwrap();
    read(dir, "metrics.csv").lines().count() - 1
}

#[test]
fn a_stored_ledger_lets_only_the_last_writer_rewind() {
    assert_eq!(rows_after_resume(&copy_of_logs(), "b", 3), 3);
    assert_eq!(rows_after_resume(&copy_of_logs(), "a", 1), 4);
}

#[test]
fn rows_under_a_newer_ledger_are_kept() {
    let dir = copy_of_logs();
    let newer = read(&dir, LEDGER).replace(r#""version":1"#, r#""version":2"#);
    fs::write(dir.path().join(LEDGER), newer).unwrap();
    assert_eq!(rows_after_resume(&dir, "b", 3), 4);
}

#[test]
fn a_stored_collection_writes_its_open_row_to_its_log() {
    let dir = copy_of_logs();
    let mut stored: Value = serde_json::from_str(&read(FORMAT_1, "collection.json")).unwrap();
    stored["loggers"][0]["csv"]["folder"]["save_dir"] = json!(dir.path());
    serde_json::from_value::<Loggers>(stored).unwrap().finalize(Status::Success).unwrap();
    assert!(read(&dir, "metrics.csv").ends_with("7.0,2\r\n6.0,3\r\n"));
    assert!(read(&dir, LEDGER).lines().nth(2).unwrap().starts_with(r#"{"version":1,"id":"#));
}
