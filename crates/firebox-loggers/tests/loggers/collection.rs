use firebox_core::Persist;
use firebox_dist::Communicator;
use firebox_loggers::{
    CsvLogger, Histogram, Hyperparams, Image, Loggers, Member, MemoryLogger, RunFolder, Status,
    TracingLogger,
};
use serde_json::json;

use crate::event_files::tensorboard_values;
use crate::support::{AWKWARD_KEYS, Console, Spy, file_loggers, memory, read};

#[test]
fn members_can_be_indexed_iterated_and_reached() {
    let logs = tempfile::tempdir().unwrap();
    let folder = RunFolder::new(&logs).with_name("digits").unwrap();
    let loggers = Loggers::builder().with(Spy::default()).with(CsvLogger::new(folder)).build();
    assert_eq!(loggers.iter().map(Member::kind).collect::<Vec<_>>(), ["Spy", "csv"]);
    assert_eq!((loggers.len(), loggers.name().as_str()), (2, "Spy_digits"));
    assert_eq!((loggers[0].save_dir(), loggers[1].save_dir()), (None, Some(logs.path().into())));

    loggers.log_metrics(0, [("loss", 1.0)]).unwrap();
    assert_eq!(loggers.version(), "0");
    assert_eq!(loggers[0].with(|spy: &mut Spy| spy.calls()).unwrap(), [r#"0 {"loss": 1.0}"#]);
    let error = loggers[1].with(|_: &mut Spy| ()).unwrap_err().to_string();
    assert!(error.starts_with("logger 1 (csv) is not a"), "{error}");
}

#[test]
fn every_member_gets_every_record_and_one_status() {
    let spies = [Spy::default(), Spy::default()];
    let loggers = Loggers::builder().with(spies[0].clone()).with(spies[1].clone()).build();
    loggers.log_hyperparams(&json!({"adam": {"beta": 0.9}})).unwrap();
    loggers.clone().log_metrics(3, [("loss", 0.5)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    loggers.finalize(Status::Failed).unwrap();
    drop(loggers);
    for spy in spies {
        assert_eq!(spy.calls(), [r#"{"adam":{"beta":0.9}}"#, r#"3 {"loss": 0.5}"#, "success"]);
    }
}

#[test]
fn a_panic_writes_the_open_row_and_finalizes_as_failed() {
    let spy = Spy::default();
    let loggers = Loggers::from(spy.clone());
    let run = std::thread::spawn(move || {
        loggers.aggregate_metrics(1, [("loss", 2.0)]).unwrap();
        panic!("the step has a bug");
    });
    assert!(run.join().is_err());
    assert_eq!(spy.calls(), [r#"1 {"loss": 2.0}"#, "failed"]);
}

#[test]
fn a_record_after_the_end_does_not_make_the_run_a_failure() {
    let spy = Spy::default();
    let loggers = Loggers::from(spy.clone());
    loggers.finalize(Status::Success).unwrap();
    loggers.log_metrics(1, [("test", 1.0)]).unwrap();
    drop(loggers);
    assert_eq!(spy.calls(), ["success", r#"1 {"test": 1.0}"#, "success"]);
}

#[test]
fn hyperparams_before_a_load_claim_no_folder() {
    let logs = tempfile::tempdir().unwrap();
    let mut saved = None;
    for epochs in [1, 2] {
        let mut loggers = Loggers::from(CsvLogger::new(&logs));
        loggers.log_hyperparams(&json!({"epochs": epochs})).unwrap();
        saved.iter().for_each(|saved| loggers.load(saved).unwrap());
        loggers.flush().unwrap();
        saved = Some(loggers.save().unwrap());
    }
    let experiment = logs.path().join("firebox_logs");
    assert_eq!(experiment.read_dir().unwrap().count(), 1);
    assert_eq!(read(experiment, "version_0/hparams.yaml"), "epochs: 2\n");
}

#[test]
fn an_interrupted_run_goes_on_in_the_same_process() {
    let logs = tempfile::tempdir().unwrap();
    let folder = RunFolder::new(&logs);
    let (files, spy) = (file_loggers(&folder), Spy::default());
    for loggers in [files, spy.clone().into()] {
        loggers.log_metrics(1, [("a", 1.0)]).unwrap();
        loggers.finalize(Status::Interrupted).unwrap();
        loggers.log_metrics(2, [("a", 2.0)]).unwrap();
        loggers.finalize(Status::Success).unwrap();
    }
    assert_eq!(spy.calls(), [r#"1 {"a": 1.0}"#, "interrupted", r#"2 {"a": 2.0}"#, "success"]);
    let dir = logs.path().join("firebox_logs/version_0");
    assert_eq!(read(&dir, "metrics.csv"), "a,step\r\n1.0,1\r\n2.0,2\r\n");
    assert_eq!(tensorboard_values(&dir).len(), 2);
}

#[test]
fn only_rank_zero_reaches_a_logger() {
    let logs = tempfile::tempdir().unwrap();
    let calls = Communicator::run_threads(3, |comm| {
        let spy = Spy::default();
        let mut loggers = Loggers::builder().with(spy.clone()).with(CsvLogger::new(&logs)).build();
        loggers.aggregate_metrics(1, [("rank", comm.rank() as f64)]).unwrap();
        loggers.load(&loggers.save().unwrap()).unwrap();
        loggers.finalize(Status::Success).unwrap();
        Ok(spy.calls().len())
    });
    assert_eq!(calls.unwrap(), [2, 0, 0]);
    assert_eq!(logs.path().join("firebox_logs").read_dir().unwrap().count(), 1);
}

#[test]
fn a_metric_called_step_becomes_the_step() {
    let loggers = Loggers::from(MemoryLogger::new());
    loggers.log_metrics(900, [("step", 2.7), ("accuracy", 0.2)]).unwrap();
    assert_eq!(memory(&loggers, 0).rows(), [(2, [("accuracy".into(), 0.2)].into())]);
}

#[test]
fn bad_input_is_refused_and_logs_nothing() {
    let loggers = Loggers::from(MemoryLogger::new());
    for step in [-1.0, f64::NAN, f64::INFINITY, 1e19] {
        let error = loggers.aggregate_metrics(0, [("step", step), ("a", 1.0)]).unwrap_err();
        assert!(error.to_string().contains("`step`"), "{error}");
    }
    assert!(loggers.log_metrics(u64::MAX, [("a", 1.0)]).is_err());
    assert!(loggers.log_metrics(0, [("", 1.0)]).unwrap_err().to_string().contains("empty name"));
    assert!(Image::new(2, 2, 3, vec![0; 11]).unwrap_err().to_string().contains("12 bytes, not 11"));
    assert!(Image::new(1, 1, 2, vec![0; 2]).is_err());
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(memory(&loggers, 0).rows(), []);
}

#[test]
fn the_memory_logger_keeps_every_kind_of_record_through_a_checkpoint() {
    let (histogram, image) = (Histogram::new(&[1.0, 1e200]), Image::new(1, 1, 1, vec![7]).unwrap());
    let hyperparams = Hyperparams::new(&json!({"seed": u64::MAX, "lr": 1.0, "n": 1})).unwrap();
    let loggers = Loggers::from(MemoryLogger::new());
    loggers.log_hyperparams(&hyperparams).unwrap();
    loggers.log_histogram(1, "k", histogram.clone()).unwrap();
    loggers.log_text(2, "k", "hello").unwrap();
    loggers.log_image(3, "k", image.clone()).unwrap();

    let mut resumed = Loggers::from(MemoryLogger::new());
    resumed.load(&loggers.save().unwrap()).unwrap();
    resumed.finalize(Status::Success).unwrap();
    let memory = memory(&resumed, 0);
    assert_eq!(memory.hyperparams(), &hyperparams);
    assert_eq!(memory.histograms("k"), [(1, histogram)]);
    assert_eq!(memory.texts("k"), [(2, "hello".into())]);
    assert_eq!(memory.images("k"), [(3, image)]);
    assert_eq!(memory.statuses(), [Status::Success]);
}

#[test]
fn a_tracing_event_is_one_line_whatever_the_keys() {
    let (console, _listening) = Console::listen();
    let loggers = Loggers::from(TracingLogger::new());
    loggers.log_metrics(4, AWKWARD_KEYS.into_iter().chain(["loss"]).map(|key| (key, 0.5))).unwrap();
    loggers.flush().unwrap();
    let text = console.text();
    assert_eq!(text.lines().count(), 1, "{text}");
    assert!(text.contains(" loss=0.5 ") && text.contains("step=4"), "{text}");
    assert!(AWKWARD_KEYS.iter().all(|key| text.contains(&format!("{key:?}=0.5"))), "{text}");
}

#[test]
fn a_serialised_collection_goes_on_logging() {
    let logs = tempfile::tempdir().unwrap();
    let folder = RunFolder::new(&logs);
    let original = Loggers::builder()
        .with(MemoryLogger::new())
        .with(CsvLogger::new(&folder))
        .with(firebox_loggers::TensorBoardLogger::new(&folder))
        .with(firebox_loggers::JsonLinesLogger::new(&folder))
        .with(TracingLogger::new())
        .build();
    original.set_aggregation("n", firebox_loggers::Aggregation::Sum);
    original.log_metrics(1, [("n", f64::INFINITY)]).unwrap();
    original.aggregate_metrics(2, [("n", 1.0), ("odd", f64::NAN)]).unwrap();

    let copy: Loggers = serde_json::from_str(&serde_json::to_string(&original).unwrap()).unwrap();
    copy.aggregate_metrics(2, [("n", 2.0)]).unwrap();
    copy.finalize(Status::Success).unwrap();

    assert_eq!(memory(&copy, 0).series("n"), [(1, f64::INFINITY), (2, 3.0)]);
    assert_eq!(memory(&original, 0).series("n"), [(1, f64::INFINITY)]);
    let dir = folder.path().unwrap();
    assert_eq!(read(&dir, "metrics.csv"), "n,odd,step\r\ninf,,1\r\n3.0,nan,2\r\n");
    assert_eq!(read(&dir, "metrics.jsonl").lines().count(), 2);
    assert_eq!(tensorboard_values(&dir).len(), 3);

    // The original still has its own open row, and must notice the copy's new column.
    drop(original);
    assert_eq!(read(&dir, "metrics.csv"), "n,odd,step\r\ninf,,1\r\n3.0,nan,2\r\n1.0,nan,2\r\n");
}

#[test]
fn serialising_a_users_logger_names_it() {
    let error = serde_json::to_string(&Loggers::from(Spy::default())).unwrap_err();
    assert!(error.to_string().contains("`Spy`"), "{error}");
}
