use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use firebox_core::{Persist, Record};
use firebox_loggers::{CsvLogger, JsonLinesLogger, Loggers, RunFolder, Status};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::event_files::{event_files, tensorboard_values};
use crate::support::{Console, Spy, file_loggers, read};

const RUN: &str = "firebox_logs/version_0";

#[derive(Clone, Copy, Debug)]
enum Call {
    Log(u64, &'static str),
    Aggregate(u64, &'static str),
    Text(u64),
    Hyperparams(&'static str),
    Flush,
}

fn make(calls: &[Call], range: Range<usize>, loggers: &Loggers) {
    for index in range {
        let value = index as f64 / 3.0;
        match calls[index] {
            Call::Log(step, key) => loggers.log_metrics(step, [(key, value)]),
            Call::Aggregate(step, key) => loggers.aggregate_metrics(step, [(key, value)]),
            Call::Text(step) => loggers.log_text(step, "note", "text"),
            Call::Hyperparams(key) => loggers.log_hyperparams(&BTreeMap::from([(key, index)])),
            Call::Flush => loggers.flush(),
        }
        .unwrap();
    }
}

fn loggers_in(logs: impl AsRef<Path>) -> Loggers {
    file_loggers(&RunFolder::new(logs))
}

fn resumed(logs: impl AsRef<Path>, saved: &Record) -> Loggers {
    let mut loggers = loggers_in(logs);
    loggers.load(saved).unwrap();
    loggers
}

/// What a reader of the run's folder sees.
fn contents(logs: impl AsRef<Path>) -> impl PartialEq + std::fmt::Debug {
    assert_eq!(logs.as_ref().join("firebox_logs").read_dir().unwrap().count(), 1);
    let dir = logs.as_ref().join(RUN);
    let files = ["metrics.csv", "metrics.jsonl", "hparams.yaml", "hparams.json"];
    (
        files.map(|file| fs::read_to_string(dir.join(file)).unwrap_or_default()),
        tensorboard_values(&dir),
    )
}

fn bytes(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn tear(dir: &Path) {
    let tables = ["metrics.csv", "metrics.jsonl"].map(|file| dir.join(file));
    for path in tables.into_iter().chain(event_files(dir)) {
        let mut file = fs::OpenOptions::new().append(true).create(true).open(path).unwrap();
        file.write_all(b"\"0.12").unwrap();
    }
}

fn any_call() -> impl Strategy<Value = Call> {
    let key = || prop::sample::select(&["a", "b", "z,\n\"", "=c"][..]);
    prop_oneof![
        3 => (0..4u64, key()).prop_map(|(step, key)| Call::Log(step, key)),
        3 => (0..2u64, key()).prop_map(|(step, key)| Call::Aggregate(step, key)),
        1 => (0..4u64).prop_map(Call::Text),
        1 => key().prop_map(Call::Hyperparams),
        2 => Just(Call::Flush),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn resuming_from_any_point_gives_the_logs_of_an_unbroken_run(
        calls in prop::collection::vec(any_call(), 4..12),
    ) {
        let (logs, end) = (tempfile::tempdir().unwrap(), calls.len());
        let loggers = loggers_in(&logs);
        let mut saves = vec![loggers.save().unwrap()];
        for index in 0..end {
            make(&calls, index..index + 1, &loggers);
            saves.push(loggers.save().unwrap());
        }
        loggers.finalize(Status::Success).unwrap();
        let unbroken = contents(logs.path().to_owned());

        // Newest first, as when a damaged checkpoint sends the run back to an older one.
        for (stop, saved) in saves.iter().enumerate().rev() {
            tear(&logs.path().join(RUN));
            let loggers = resumed(&logs, saved);
            make(&calls, stop..end, &loggers);
            loggers.finalize(Status::Success).unwrap();
            prop_assert_eq!(&contents(logs.path().to_owned()), &unbroken, "after {} calls", stop);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A turn is one start of a run: whose, and for each row whether it then flushes and saves.
    #[test]
    fn runs_that_take_turns_in_one_folder_end_with_each_row_once(
        turns in prop::collection::vec(
            (0..2usize, prop::collection::vec(any::<(bool, bool)>(), 0..4)),
            4..10,
        ),
    ) {
        const STEPS: u64 = 30;
        let dir = tempfile::tempdir().unwrap();
        let (keys, mut saves) = (["a", "b"], [None::<Record>, None]);
        let to_the_end = (0..2).map(|run| (run, vec![(false, false); STEPS as usize]));
        for (run, rows) in turns.into_iter().chain(to_the_end) {
            let mut state = (0u64, file_loggers(&RunFolder::exact(&dir)));
            saves[run].iter().for_each(|saved| state.load(saved).unwrap());
            state.1.open().unwrap();
            saves[run] = Some(state.save().unwrap());
            for (flushes, is_saved) in rows.into_iter().take((STEPS - state.0) as usize) {
                state.0 += 1;
                state.1.log_metrics(state.0, [(keys[run], 1.0)]).unwrap();
                flushes.then(|| state.1.flush().unwrap());
                is_saved.then(|| saves[run] = Some(state.save().unwrap()));
            }
        }
        for key in keys {
            let values = tensorboard_values(dir.path()).into_iter().filter(|value| value.1 == key);
            prop_assert!(values.map(|value| value.0 as u64).eq(1..=STEPS));
        }
        for (file, lines) in [("metrics.csv", 2 * STEPS + 1), ("metrics.jsonl", 2 * STEPS)] {
            let text = read(&dir, file);
            prop_assert_eq!(text.lines().count() as u64, lines, "{}", text);
            prop_assert_eq!(BTreeSet::from_iter(text.lines()).len() as u64, lines, "{}", text);
        }
    }
}

const JOB_FOLDER: &str = "FIREBOX_TEST_LOGGING_JOB";
const JOB_STEPS: u64 = 400;

/// A run that resumes from the file `checkpoint`, gains columns, and says each step as it goes.
fn job(logs: &Path) {
    let (checkpoint, draft) = (logs.join("checkpoint"), logs.join("draft"));
    let mut state = (0u64, loggers_in(logs));
    if let Ok(bytes) = fs::read(&checkpoint) {
        state.load(&Record::from_bytes(&bytes).unwrap()).unwrap();
    }
    while state.0 < JOB_STEPS {
        if state.0.is_multiple_of(7) {
            fs::write(&draft, state.save().unwrap().to_bytes().unwrap()).unwrap();
            fs::rename(&draft, &checkpoint).unwrap();
        }
        let (call, loggers) = (state.0, &state.1);
        let key = format!("loss{}", call / 40);
        loggers.aggregate_metrics(call / 2, [(key, 1.0 / (call + 1) as f64)]).unwrap();
        println!("call {call}");
        if call % 5 == 0 {
            loggers.flush().unwrap();
        }
        state.0 += 1;
    }
    state.1.finalize(Status::Success).unwrap();
}

#[test]
fn a_process_that_is_killed_again_and_again_logs_each_step_once() {
    if let Some(logs) = env::var_os(JOB_FOLDER) {
        return job(logs.as_ref());
    }
    let [unbroken, killed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    job(unbroken.path());
    for calls in [3, 17, 8, 30, 1, 26, 11, 41, 6, 21] {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["a_process_that_is_killed_again_and_again", "--nocapture"])
            .env(JOB_FOLDER, killed.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.by_ref().flatten().filter(|l| l.contains("call ")).take(calls).count() > 0);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    job(killed.path());
    assert_eq!(contents(killed.path()), contents(unbroken.path()));
}

#[test]
fn loading_alone_leaves_the_logs_as_they_are() {
    let logs = tempfile::tempdir().unwrap();
    let loggers = loggers_in(&logs);
    loggers.log_hyperparams(&BTreeMap::from([("lr", 0.1)])).unwrap();
    let early = loggers.save().unwrap();
    loggers.log_metrics(1, [("a", 1.0)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    let before = bytes(&logs.path().join(RUN));

    let loaded = resumed(&logs, &early);
    assert_eq!(loaded.save().unwrap(), early);
    drop(loaded);
    resumed(&logs, &loggers.save().unwrap()).finalize(Status::Success).unwrap();
    assert_eq!(bytes(&logs.path().join(RUN)), before);
}

#[test]
fn loading_into_a_running_collection_rewinds_it() {
    let logs = tempfile::tempdir().unwrap();
    let mut loggers = loggers_in(&logs);
    loggers.log_metrics(1, [("a", 1.0)]).unwrap();
    let saved = loggers.save().unwrap();
    loggers.log_metrics(1, [("b", 2.0)]).unwrap();
    loggers.flush().unwrap();
    loggers.load(&saved).unwrap();
    drop(loggers);
    assert_eq!(read(logs.path().join(RUN), "metrics.csv"), "a,step\r\n1.0,1\r\n");
}

#[test]
fn a_checkpoint_never_rewinds_another_runs_folder() {
    let (console, _listening) = Console::listen();
    let [ours, theirs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let saved = loggers_in(&ours).save().unwrap();
    loggers_in(&theirs).log_metrics(9, [("theirs", 1.0)]).unwrap();
    let before = bytes(&theirs.path().join(RUN));

    resumed(&theirs, &saved).log_metrics(1, [("ours", 1.0)]).unwrap();
    assert_eq!(bytes(&theirs.path().join(RUN)), before);
    assert_eq!(read(&theirs, "firebox_logs/version_1/metrics.csv"), "ours,step\r\n1.0,1\r\n");
    assert!(console.text().contains("missing or incomplete"));
}

#[test]
fn logs_that_moved_are_rewound_where_they_are_now() {
    let root = tempfile::tempdir().unwrap();
    let loggers = loggers_in(root.path().join("old"));
    loggers.log_metrics(1, [("a", 1.0)]).unwrap();
    let saved = loggers.save().unwrap();
    loggers.log_metrics(2, [("a", 2.0)]).unwrap();
    drop(loggers);
    let new = root.path().join("new");
    fs::rename(root.path().join("old"), &new).unwrap();
    resumed(&new, &saved).finalize(Status::Success).unwrap();
    assert_eq!(read(new.join(RUN), "metrics.csv"), "a,step\r\n1.0,1\r\n");
}

#[test]
fn a_resumed_run_may_have_other_loggers() {
    let (console, _listening) = Console::listen();
    let logs = tempfile::tempdir().unwrap();
    let loggers = Loggers::builder().with(Spy::default()).with(CsvLogger::new(&logs)).build();
    loggers.log_metrics(1, [("a", 1.0)]).unwrap();
    let saved = loggers.save().unwrap();
    drop(loggers);

    let folder = RunFolder::new(&logs);
    let mut loggers = Loggers::builder()
        .with(JsonLinesLogger::new(&folder))
        .with(CsvLogger::new(&folder))
        .build();
    loggers.load(&saved).unwrap();
    loggers.log_metrics(2, [("a", 2.0)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(read(logs.path().join(RUN), "metrics.csv"), "a,step\r\n1.0,1\r\n2.0,2\r\n");
    assert_eq!(read(logs.path().join(RUN), "metrics.jsonl"), "{\"step\":2,\"a\":2.0}\n");
    assert!(console.text().contains("had a Spy logger"));
}

#[test]
fn a_newer_format_is_refused() {
    let error = Loggers::builder().build().load(&Record::new().with("format", &2).unwrap());
    assert!(error.unwrap_err().to_string().contains("format 2"));
}
