use std::collections::{BTreeMap, BTreeSet};
use std::{fs, thread};

use firebox_loggers::{CsvLogger, Histogram, Image, Loggers, RunFolder, Status};
use serde_json::{Value, json};

use crate::event_files::tensorboard_values;
use crate::support::{AWKWARD_KEYS, eventually, file_loggers, read};

fn log_one_row(folder: &RunFolder, step: u64) {
    let loggers = file_loggers(folder);
    loggers.log_metrics(step, [("a", 1.0)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
}

#[test]
fn a_new_column_widens_the_rows_before_it() {
    let run = tempfile::tempdir().unwrap();
    let loggers = Loggers::from(CsvLogger::new(RunFolder::exact(&run)));
    loggers.log_metrics(0, [("loss", 1e-7), ("epoch", 1.0)]).unwrap();
    loggers.flush().unwrap();
    loggers.log_metrics(0, [("val", f64::NAN), ("acc", f64::NEG_INFINITY)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(
        read(&run, "metrics.csv"),
        "acc,epoch,loss,step,val\r\n,1,1e-07,0,\r\n-inf,,,0,nan\r\n"
    );
}

#[test]
fn awkward_keys_stay_text_in_every_file() {
    let run = tempfile::tempdir().unwrap();
    // The second run must recognise the header of the first.
    for step in 0..2 {
        let loggers = file_loggers(&RunFolder::exact(&run));
        loggers.log_metrics(step, AWKWARD_KEYS.map(|key| (key, 0.5))).unwrap();
        loggers.finalize(Status::Success).unwrap();
    }
    let mut table = csv::Reader::from_path(run.path().join("metrics.csv")).unwrap();
    assert_eq!(
        *table.headers().unwrap(),
        vec![
            "''=quoted",
            "'=1+1",
            "'@home",
            "a,b",
            "ndcg@10",
            "say \"hi\"",
            "step",
            "two\r\nlines"
        ]
    );
    assert_eq!(table.records().map(Result::unwrap).count(), 2);

    let lines = read(&run, "metrics.jsonl");
    let line: Value = serde_json::from_str(lines.lines().nth(1).unwrap()).unwrap();
    assert!(AWKWARD_KEYS.iter().all(|key| line[key] == 0.5));
    let tags: BTreeSet<_> = tensorboard_values(run.path()).into_iter().map(|v| v.1).collect();
    assert_eq!(tags, AWKWARD_KEYS.map(String::from).into());
}

#[test]
fn hyperparameters_are_nested_merged_and_unambiguous() {
    let run = tempfile::tempdir().unwrap();
    let loggers = file_loggers(&RunFolder::exact(&run));
    let first =
        json!({"adam": {"eps": 1e-8, "betas": [0.9, 1]}, "on": "no", "note": "a: \"b\"\n", "x": 1});
    loggers.log_hyperparams(&first).unwrap();
    loggers.log_hyperparams(&BTreeMap::from([("x", f64::NEG_INFINITY)])).unwrap();
    loggers.finalize(Status::Success).unwrap();
    let yaml = r#"adam:
  betas:
    - 0.9
    - 1
  eps: 1.0e-08
note: "a: \"b\"\n"
"on": "no"
x: -.inf
"#;
    assert_eq!(read(&run, "hparams.yaml"), yaml);
    let json: Value = serde_json::from_str(&read(&run, "hparams.json")).unwrap();
    assert_eq!((&json["adam"], &json["x"]), (&first["adam"], &json!("-Infinity")));
}

#[test]
fn only_tensorboard_takes_media() {
    let run = tempfile::tempdir().unwrap();
    let loggers = file_loggers(&RunFolder::exact(&run));
    loggers.log_histogram(1, "h", Histogram::new(&[1.0])).unwrap();
    loggers.log_text(2, "t", "text").unwrap();
    loggers.log_image(3, "i", Image::new(1, 1, 4, vec![0; 4]).unwrap()).unwrap();
    loggers.log_metrics(4, [("zero", 0.0)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    let expected =
        [(1, "h", None), (2, "t/text_summary", None), (3, "i", None), (4, "zero", Some(0.0))];
    assert_eq!(tensorboard_values(run.path()), expected.map(|(s, tag, v)| (s, tag.to_owned(), v)));
    assert_eq!(read(&run, "metrics.csv"), "step,zero\r\n4,0.0\r\n");
}

#[test]
fn a_run_takes_the_next_version_and_only_when_it_logs() {
    let logs = tempfile::tempdir().unwrap();
    let folder = RunFolder::new(&logs).with_name("").unwrap();
    drop(file_loggers(&folder));
    assert_eq!(logs.path().read_dir().unwrap().count(), 0);

    for name in ["version_2", "version_abc", "version_9_x"] {
        fs::create_dir(logs.path().join(name)).unwrap();
    }
    log_one_row(&folder, 0);
    assert_eq!(folder.path(), Some(logs.path().join("version_10")));
    assert_eq!(folder.with_version("3").unwrap().path(), Some(logs.path().join("3")));
}

#[test]
fn jobs_that_start_together_get_different_versions() {
    let logs = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| log_one_row(&RunFolder::new(&logs), 0));
        }
    });
    assert_eq!(logs.path().join("firebox_logs").read_dir().unwrap().count(), 8);
}

#[test]
fn a_fixed_folder_is_appended_to() {
    let run = tempfile::tempdir().unwrap();
    fs::write(run.path().join("metrics.csv"), "b,step\n2.0,0\n3.0,").unwrap();
    log_one_row(&RunFolder::exact(&run), 1);
    assert_eq!(read(&run, "metrics.csv"), "a,b,step\r\n,2.0,0\r\n1.0,,1\r\n");
}

#[test]
fn a_name_or_version_cannot_leave_the_save_folder() {
    for text in ["..", "../x", "a/../../x", "/x", "a\\..\\x", "a\0", "a\nb"] {
        let error = RunFolder::new("logs").with_name(text).unwrap_err();
        assert!(error.to_string().contains("inside the save folder"), "{error}");
        assert!(RunFolder::new("logs").with_version(text).is_err(), "{text}");
        let serialised = json!({"save_dir": "logs", "name": text, "version": null});
        assert!(serde_json::from_value::<RunFolder>(serialised).is_err(), "{text}");
    }
    assert!(RunFolder::new("logs").with_name("team/a..b").is_ok());
}

#[test]
fn rows_reach_the_disk_without_a_flush() {
    let run = tempfile::tempdir().unwrap();
    let loggers = Loggers::from(CsvLogger::new(RunFolder::exact(&run)));
    let table = || fs::read_to_string(run.path().join("metrics.csv")).unwrap_or_default();
    for round in 1..=3 {
        (0..5).for_each(|step| loggers.log_metrics(step, [("a", 1.0)]).unwrap());
        // This hands the rows over before the logger's own thread may have seen them.
        loggers[0].with(|_: &mut CsvLogger| ()).unwrap();
        eventually(|| table().lines().count() == 1 + 5 * round);
    }
}
