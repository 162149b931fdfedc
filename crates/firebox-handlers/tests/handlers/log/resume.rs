use std::fs;
use std::path::Path;

use firebox_core::{HostTensor, Result, bail};
use firebox_engine::{Limit, Outcome};
use firebox_events::{
    EPOCH_COMPLETED, EPOCH_STARTED, GET_BATCH_STARTED, ITERATION_COMPLETED, Trigger,
};
use firebox_handlers::{
    Checkpoint, HistogramMonitor, LearningRateMonitor, Log, Measure, NormMonitor, Validate,
};
use firebox_loggers::{
    CsvLogger, JsonLinesLogger, Loggers, MemoryLogger, RunFolder, TensorBoardLogger, TracingLogger,
};
use firebox_metrics::Mean;
use serde_json::json;

use super::{Counting, counting, in_memory, memory, rows, validation};
use crate::support::{line_learner, line_trainer};

const POINTS: [(f64, f64); 6] =
    [(0.0, 1.0), (1.0, 3.0), (2.0, 5.5), (0.5, 2.0), (1.5, 4.0), (0.25, 1.0)];

#[derive(Clone, Copy, Debug)]
enum Stop {
    Never,
    /// As a signal does, with a checkpoint.
    Interrupt(u64),
    /// With rows that no checkpoint has.
    Fail(u64),
}

fn rewinding_loggers(folder: &RunFolder) -> Loggers {
    Loggers::builder()
        .with(MemoryLogger::new())
        .with(CsvLogger::new(folder))
        .with(JsonLinesLogger::new(folder))
        .with(TensorBoardLogger::new(folder))
        .build()
}

/// Runs the same program once more, and returns what its logs then hold.
fn run(dir: &Path, checkpoint_every: u64, epochs: u64, stop: Stop) -> Result<String> {
    let loggers = rewinding_loggers(&RunFolder::new(dir));
    let mut engine = line_trainer(line_learner(0.05).accumulate(4))?
        .with(Checkpoint::in_dir(dir).every(checkpoint_every).without_signals())?
        .with(Log::to(&loggers).every(3).hyperparams(&json!({"lr": 0.05}))?)?
        .with(Measure::running("loss", Mean::new(), HostTensor::clone))?
        .with(Measure::per_epoch("mean", Mean::new(), HostTensor::clone))?
        .with(Validate::new(counting(), [0], |_| ()).every_iterations(4))?
        .with(LearningRateMonitor::new())?
        .with(NormMonitor::new().every(5))?
        .with(HistogramMonitor::new(&loggers).every(3))?;
    let notes = loggers.clone();
    engine.on(EPOCH_COMPLETED, move |cx| Ok(notes.log_text(cx.iteration(), "note", "over")?))?;
    engine.on(ITERATION_COMPLETED, move |cx| {
        match stop {
            Stop::Interrupt(at) if at == cx.iteration() => {
                cx.request_snapshot();
                cx.interrupt();
            }
            Stop::Fail(at) if at == cx.iteration() => bail!("the power is out"),
            _ => {}
        }
        Ok(())
    })?;
    if engine.run(POINTS, Limit::epochs(epochs))? == Outcome::Interrupted {
        bail!("interrupted");
    }

    let logs = dir.join("firebox_logs/version_0");
    let files = ["metrics.csv", "metrics.jsonl", "hparams.yaml"];
    let files = files.map(|file| fs::read_to_string(logs.join(file)).unwrap());
    let memory = memory(&loggers);
    let records = (memory.rows(), memory.histograms("gradients/slope"), memory.texts("note"));
    let tags = ["loss", "val/n", "norm/gradients", "gradients/slope", "note/text_summary"];
    let events = tags.map(|tag| events_with(tag, &logs));
    assert!(!events.contains(&0), "{events:?}");
    Ok(format!("{files:?} {records:?} {events:?}"))
}

/// How often TensorBoard's files hold `tag`, which protobuf writes after its field and length.
fn events_with(tag: &str, logs: &Path) -> usize {
    let encoded = [&[0x0a, tag.len() as u8], tag.as_bytes()].concat();
    let paths = logs.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.to_string_lossy().contains("tfevents"));
    let count = |bytes: Vec<u8>| bytes.windows(encoded.len()).filter(|at| *at == encoded).count();
    files.map(|path| count(fs::read(path).unwrap())).sum()
}

fn unbroken() -> String {
    run(tempfile::tempdir().unwrap().path(), 100, 2, Stop::Never).unwrap()
}

#[test]
fn a_run_that_stops_anywhere_logs_what_an_unbroken_one_does() {
    let expected = unbroken();
    for stop in (1..=12).flat_map(|at| [Stop::Interrupt(at), Stop::Fail(at)]) {
        let dir = tempfile::tempdir().unwrap();
        let stopped = run(dir.path(), 5, 2, stop).unwrap_err().to_string();
        assert!(stopped == "interrupted" || stopped.ends_with("the power is out"), "{stopped}");
        assert_eq!(run(dir.path(), 5, 2, Stop::Never).unwrap(), expected, "{stop:?}");
    }
}

#[test]
fn checkpoints_an_extension_and_a_start_after_the_end_change_no_log() {
    let (dir, expected) = (tempfile::tempdir().unwrap(), unbroken());
    run(dir.path(), 1, 1, Stop::Never).unwrap();
    for _ in 0..2 {
        assert_eq!(run(dir.path(), 1, 2, Stop::Never).unwrap(), expected);
    }
}

#[test]
fn a_paused_engine_leaves_a_saved_row_to_the_one_that_resumes() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let build = || {
        counting()
            .with(Checkpoint::in_dir(dir.path()).without_signals())?
            .with(Log::to(CsvLogger::new(RunFolder::exact(&dir))).every(1))
    };
    let mut paused = build()?;
    paused.on(ITERATION_COMPLETED, |cx| {
        cx.request_snapshot();
        Ok(cx.interrupt())
    })?;
    assert_eq!(paused.run([0], Limit::epochs(2))?, Outcome::Interrupted);
    build()?.run([0], Limit::epochs(2))?;
    drop(paused);
    let table = fs::read_to_string(dir.path().join("metrics.csv"))?;
    assert_eq!(table, "epoch,n,step\r\n1,1.0,1\r\n2,2.0,2\r\n");
    Ok(())
}

/// Validates as each epoch starts, under the last step of the epoch before.
fn validating_first(loggers: &Loggers, pauses: impl Into<Trigger>) -> Result<Counting> {
    let log = Log::to(loggers).hyperparams(&json!({"lr": 0.05}))?;
    let mut engine = counting().with(log)?.with(validation().on(EPOCH_STARTED))?;
    engine.on(pauses, |cx| {
        cx.request_snapshot();
        Ok(cx.interrupt())
    })?;
    Ok(engine)
}

#[test]
fn a_pause_between_epochs_shows_its_row_and_still_gives_the_step_only_one() -> Result<()> {
    let run = |pauses: Trigger, saves: bool| -> Result<_> {
        let dir = tempfile::tempdir()?;
        let loggers = rewinding_loggers(&RunFolder::exact(&dir));
        let mut engine = validating_first(&loggers, pauses)?;
        if saves {
            engine.attach(Checkpoint::in_dir(dir.path()).without_signals())?;
        }
        while engine.run(0..2, Limit::epochs(3))? == Outcome::Interrupted {
            let step = engine.state().iteration();
            let is_shown = memory(&loggers).series("n").contains(&(step, step as f64));
            let is_between_epochs = engine.state().iteration_in_epoch() == 2 && step < 6;
            assert!(is_shown || !is_between_epochs, "{step}");
        }
        let files = ["metrics.csv", "metrics.jsonl", "hparams.yaml"];
        let files = files.map(|file| fs::read_to_string(dir.path().join(file)).unwrap());
        Ok((rows(&loggers), files, ["n", "val/n"].map(|tag| events_with(tag, dir.path()))))
    };
    let unbroken = run(Trigger::never(), false)?;
    assert_eq!(unbroken.0[1], "2: epoch=1 n=2 val/n=2");
    for saves in [false, true] {
        assert_eq!(run(EPOCH_COMPLETED.into(), saves)?, unbroken);
        assert_eq!(run(EPOCH_COMPLETED | GET_BATCH_STARTED, saves)?, unbroken);
    }
    Ok(())
}

#[test]
fn a_paused_row_stays_if_going_back_would_lose_or_repeat_a_value() -> Result<()> {
    let run = |loggers: Loggers, in_pause: bool, after_pause: bool| -> Result<_> {
        let mut engine = counting().with(Log::to(&loggers))?;
        engine.on(EPOCH_COMPLETED.once(1), |cx| Ok(cx.interrupt()))?;
        engine.run([0], Limit::epochs(2))?;
        engine.attach(validation().on(GET_BATCH_STARTED))?;
        if in_pause {
            loggers.log_metrics(1, [("own", 0.5)])?;
        }
        if after_pause {
            let own = loggers.clone();
            engine.on(EPOCH_STARTED, move |_| Ok(own.log_metrics(1, [("own", 0.5)])?))?;
        }
        engine.run([0], Limit::epochs(2))?;
        Ok(rows(&loggers).join(", "))
    };
    assert_eq!(run(in_memory(), false, false)?, "1: epoch=1 n=1 val/n=2, 2: epoch=2 n=2");
    let with_own = "1: epoch=1 n=1, 1: own=0.5, 1: epoch=2 val/n=2, 2: epoch=2 n=2";
    assert_eq!(run(in_memory(), true, false)?, with_own);
    assert_eq!(run(in_memory(), false, true)?, with_own);
    let mixed = Loggers::builder().with(MemoryLogger::new()).with(TracingLogger::new()).build();
    assert_eq!(run(mixed, false, false)?, "1: epoch=1 n=1, 1: epoch=2 val/n=2, 2: epoch=2 n=2");
    Ok(())
}
