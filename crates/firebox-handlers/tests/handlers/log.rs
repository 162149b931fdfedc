#![allow(clippy::unit_arg, reason = "it keeps a handler on one line")]

mod monitors;
mod resume;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use firebox_core::{BoxError, Host, HostTensor, Value, bail};
use firebox_dist::Communicator;
use firebox_engine::{Cx, Engine, Limit, Outcome};
use firebox_events::{COMPLETED, EPOCH_COMPLETED, GET_BATCH_STARTED, ITERATION_COMPLETED};
use firebox_handlers::{Checkpoint, Log, Measure, VALIDATION_COMPLETED, Validate};
use firebox_loggers::{CsvLogger, Hyperparams, Loggers, MemoryLogger, RunFolder, Status};
use firebox_metrics::Mean;
use serde_json::json;

use crate::support::Remote;

type Counting = Engine<'static, Host, (), u64, ()>;
type CountingCx<'a> = Cx<'a, Host, (), u64, ()>;

/// Publishes its iteration as `n`.
fn counting() -> Counting {
    Engine::new(Host::new(), (), |cx, _| Ok(cx.set_metric("n", cx.iteration() as f64)))
}

fn validation() -> Validate<Host, (), (), u64, ()> {
    Validate::new(counting(), [0, 0], |_| ())
}

fn in_memory() -> Loggers {
    MemoryLogger::new().into()
}

fn memory(loggers: &Loggers) -> MemoryLogger {
    loggers[0].with(|memory: &mut MemoryLogger| memory.clone()).unwrap()
}

/// Each row as `step: name=value ...`.
fn rows(loggers: &Loggers) -> Vec<String> {
    let rows = memory(loggers).rows().into_iter().map(|(step, values)| {
        let values = values.iter().map(|(name, value)| format!(" {name}={value}"));
        format!("{step}:{}", values.collect::<String>())
    });
    rows.collect()
}

#[test]
fn every_logger_gets_the_hyperparams_the_metrics_and_success() {
    let loggers = Loggers::builder().with(MemoryLogger::new()).with(MemoryLogger::new()).build();
    let hyperparams = json!({"adam": {"beta": 0.9}, "widths": [3, 4]});
    let log = Log::to(&loggers).hyperparams(&hyperparams).unwrap();
    counting().with(log).unwrap().run(0..30, Limit::epochs(2)).unwrap();
    for member in &loggers {
        let memory = member.with(|memory: &mut MemoryLogger| memory.clone()).unwrap();
        assert_eq!(memory.hyperparams(), &Hyperparams::new(&hyperparams).unwrap());
        assert_eq!(memory.series("n"), [(20, 20.0), (30, 30.0), (40, 40.0), (60, 60.0)]);
        assert_eq!(memory.statuses(), [Status::Success]);
    }
}

#[test]
fn a_step_has_one_row_with_only_what_is_new() {
    let loggers = in_memory();
    let mut engine = counting().with(Log::to(&loggers).every(2)).unwrap();
    engine.attach(validation()).unwrap();
    engine.on(COMPLETED, |cx| Ok(cx.set_metric("test", 0.5))).unwrap();
    engine.run(0..4, Limit::epochs(2)).unwrap();
    let expected = [
        "2: epoch=1 n=2",
        "4: epoch=1 n=4 val/n=2",
        "6: epoch=2 n=6",
        "8: epoch=2 n=8 test=0.5 val/n=2",
    ];
    assert_eq!(rows(&loggers), expected);
}

#[test]
fn a_validation_in_mid_epoch_is_logged_with_the_values_of_its_own_step() {
    let loggers = in_memory();
    let mut engine = counting().with(Log::to(&loggers)).unwrap();
    engine.attach(validation().every_iterations(3)).unwrap();
    engine.on(ITERATION_COMPLETED, |cx| Ok(cx.set_metric("late", cx.iteration() as f64))).unwrap();
    engine.run(0.., Limit::iterations(4)).unwrap();
    assert_eq!(rows(&loggers), ["3: epoch=1 late=3 n=3 val/n=2", "4: epoch=1 late=4 n=4"]);
}

#[test]
fn a_metric_called_step_gives_its_row_that_step_and_no_epoch() {
    let loggers = in_memory();
    let mut engine = counting().with(Log::to(&loggers).every(5)).unwrap();
    engine.attach(validation()).unwrap();
    engine.on(VALIDATION_COMPLETED, |cx| Ok(cx.set_metric("step", cx.epoch() as f64))).unwrap();
    engine.run(0..5, Limit::epochs(2)).unwrap();
    assert_eq!(rows(&loggers), ["5: epoch=1 n=5", "1: val/n=2", "10: epoch=2 n=10", "2: val/n=2"]);
}

#[test]
fn lists_become_columns_and_matrices_tables_unless_they_are_huge() {
    let loggers = in_memory();
    let mut engine = Engine::new(Host::new(), (), |cx, _: &u8| {
        cx.set_metric("recall", vec![0.25, f64::NAN]);
        cx.set_metric("confusion", Value::Matrix(vec![vec![1.0, 2.0], vec![3.0, 4.5]]));
        cx.set_metric("curve", vec![0.0; 1025]);
        Ok(cx.set_metric("epoch", 0.5))
    });
    engine.attach(Log::to(&loggers)).unwrap();
    engine.run([0], Limit::epochs(1)).unwrap();
    assert_eq!(rows(&loggers), ["1: epoch=0.5 recall/0=0.25 recall/1=NaN"]);
    let table = "|  | 0 | 1 |\n| --- | ---: | ---: |\n| **0** | 1 | 2 |\n| **1** | 3 | 4.5 |\n";
    assert_eq!(memory(&loggers).texts("confusion"), [(1, table.into())]);
}

#[test]
fn the_device_is_read_only_for_a_row() {
    let device = Remote::default();
    let mut engine = Engine::new(device.clone(), (), |_, _: &u8| Ok(HostTensor::scalar(1.0f32)));
    engine.attach(Measure::running("loss", Mean::new(), HostTensor::clone)).unwrap();
    engine.attach(Log::to(in_memory())).unwrap();
    engine.run(0..100, Limit::epochs(1)).unwrap();
    assert_eq!(device.reads(), 5);
}

#[test]
fn every_way_out_of_a_run_is_one_status_after_the_last_row() {
    type Exit = fn(&mut CountingCx<'_>) -> Result<(), BoxError>;
    let exits: [(Exit, Status); 6] = [
        (|_| Ok(()), Status::Success),
        (|cx| Ok(cx.terminate()), Status::Success),
        (|cx| Ok(cx.terminate_skipping_completed()), Status::Success),
        (|cx| Ok(cx.interrupt()), Status::Interrupted),
        (|_| bail!("no more"), Status::Failed),
        (|_| panic!("a bug"), Status::Failed),
    ];
    for (exit, status) in exits {
        let loggers = in_memory();
        let mut engine = counting().with(Log::to(&loggers).every(3)).unwrap();
        engine.on(EPOCH_COMPLETED, exit).unwrap();
        let limit = Limit::epochs(if status == Status::Interrupted { 2 } else { 1 });
        let _ = catch_unwind(AssertUnwindSafe(move || engine.run(0..3, limit)));
        assert_eq!(memory(&loggers).statuses(), [status]);
        assert_eq!(rows(&loggers), ["3: epoch=1 n=3"]);
    }
}

#[test]
fn pauses_change_no_row() {
    let run = |pauses: bool, is_length_known: bool, limit| {
        let loggers = in_memory();
        let mut engine = counting().with(Log::to(&loggers).every(1)).unwrap();
        engine.attach(validation()).unwrap();
        engine.on(COMPLETED, |cx| Ok(cx.set_metric("test", 0.5))).unwrap();
        if pauses {
            let anywhere = GET_BATCH_STARTED | ITERATION_COMPLETED | EPOCH_COMPLETED;
            engine.on(anywhere, |cx| Ok(cx.interrupt())).unwrap();
        }
        let mut go_on = || match is_length_known {
            true => engine.run(0..2, limit),
            false => engine.run((0..2).filter(|_| true), limit),
        };
        while go_on().unwrap() == Outcome::Interrupted {}
        rows(&loggers)
    };
    for is_length_known in [true, false] {
        for limit in [Limit::epochs(2), Limit::iterations(3)] {
            let unbroken = run(false, is_length_known, limit);
            assert_eq!(unbroken[1], "2: epoch=1 n=2 val/n=2");
            assert_eq!(run(true, is_length_known, limit), unbroken, "{is_length_known} {limit:?}");
        }
    }
}

#[test]
fn a_pause_holds_back_only_an_unfinished_row_and_only_until_the_run_is_given_up() {
    let paused_at = |iteration| {
        let loggers = in_memory();
        let mut engine = counting().with(Log::to(&loggers).every(1)).unwrap();
        engine.on(ITERATION_COMPLETED.once(iteration), |cx| Ok(cx.interrupt())).unwrap();
        engine.run(0..2, Limit::epochs(2)).unwrap();
        assert_eq!(rows(&loggers), ["1: epoch=1 n=1"]);
        assert_eq!(memory(&loggers).statuses(), [Status::Interrupted]);
        (engine, loggers)
    };
    paused_at(1);

    let (engine, loggers) = paused_at(2);
    drop(engine);
    assert_eq!(memory(&loggers).series("n"), [(1, 1.0), (2, 2.0)]);
    assert_eq!(memory(&loggers).statuses().last(), Some(&Status::Interrupted));

    let (mut engine, loggers) = paused_at(2);
    engine.reset();
    engine.run(0..1, Limit::epochs(1)).unwrap();
    assert_eq!(memory(&loggers).series("n"), [(1, 1.0), (2, 2.0), (1, 1.0)]);
}

#[test]
fn another_attachments_failure_to_finish_is_logged_as_a_failure() {
    let dir = tempfile::tempdir().unwrap();
    let loggers = in_memory();
    let mut engine = counting().with(Log::to(&loggers)).unwrap();
    engine.attach(firebox_handlers::Profile::in_dir(dir.path()).skip(0)).unwrap();
    let in_the_way = dir.path().join("profile.etdp/folder");
    engine.on(EPOCH_COMPLETED, move |_| Ok(fs::create_dir_all(&in_the_way)?)).unwrap();
    assert!(engine.run(0..3, Limit::epochs(1)).is_err());
    assert_eq!(memory(&loggers).statuses(), [Status::Failed]);
}

#[test]
fn an_engine_that_outlives_a_panic_ends_that_run_before_the_next() {
    let loggers = in_memory();
    let mut engine = counting().with(Log::to(&loggers)).unwrap();
    let bug = engine.on(EPOCH_COMPLETED, |_| panic!("a bug")).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| engine.run(0..3, Limit::epochs(1)))).is_err());
    engine.remove_handler(bug);
    engine.reset();
    engine.run(0..3, Limit::epochs(1)).unwrap();
    assert_eq!(memory(&loggers).statuses(), [Status::Failed, Status::Success]);
}

#[test]
fn a_broken_logger_fails_the_run_at_its_end_and_catches_up_at_the_next_start() {
    let dir = tempfile::tempdir().unwrap();
    let logs = dir.path().join("logs");
    let run = || {
        let csv = CsvLogger::new(RunFolder::exact(&logs));
        let loggers = Loggers::builder().with(MemoryLogger::new()).with(csv).build();
        let mut engine = counting().with(Log::to(&loggers).every(1)).unwrap();
        engine.attach(Checkpoint::in_dir(dir.path()).without_signals()).unwrap();
        let outcome = engine.run(0..2, Limit::epochs(1));
        assert_eq!(rows(&loggers).len(), 2);
        outcome
    };
    fs::write(&logs, "in the way").unwrap();
    let error = run().unwrap_err().to_string();
    assert!(error.contains("logger 1 (csv) did not write 2 records"), "{error}");

    fs::remove_file(&logs).unwrap();
    run().unwrap();
    let table = fs::read_to_string(logs.join("metrics.csv")).unwrap();
    assert_eq!(table, "epoch,n,step\r\n1,1.0,1\r\n1,2.0,2\r\n");
}

fn check_every_row_is_logged(iterations: u64, loggers: impl Fn(CsvLogger) -> Loggers) {
    let dir = tempfile::tempdir().unwrap();
    let loggers = loggers(CsvLogger::new(RunFolder::exact(dir.path().join("logs"))));
    let mut engine = counting().with(Log::to(loggers).every(1)).unwrap();
    engine.attach(Checkpoint::in_dir(dir.path()).without_signals()).unwrap();
    engine.run(0..iterations, Limit::epochs(1)).unwrap();
    let table = fs::read_to_string(dir.path().join("logs/metrics.csv")).unwrap();
    let steps = table.lines().skip(1).map(|row| row.rsplit(',').next().unwrap().parse::<u64>());
    assert!(steps.map(Result::unwrap).eq(1..=iterations));
}

#[test]
fn a_loop_that_outruns_its_logger_logs_every_row() {
    let small = |csv| Loggers::builder().with(csv).backlog_limit(100_000).build();
    check_every_row_is_logged(5_000, small);
}

#[test]
#[ignore = "it takes a minute without optimisation"]
fn a_million_fast_iterations_are_all_logged() {
    check_every_row_is_logged(1_000_000, Loggers::from);
}

#[test]
fn an_interval_of_zero_and_a_second_unnamed_log_are_refused() {
    let mut engine = counting().with(Log::to(in_memory())).unwrap();
    assert!(engine.attach(Log::to(in_memory())).is_err());
    let error = engine.attach(Log::to(in_memory()).named("b").every(0)).unwrap_err();
    assert!(error.to_string().contains("must be 1 or more"), "{error}");
    engine.attach(Log::to(in_memory()).named("b")).unwrap();
}

#[test]
fn only_rank_zero_logs() {
    let logged = Communicator::run_threads(2, |communicator| {
        let loggers = in_memory();
        let mut engine = counting().with_communicator(communicator).with(Log::to(&loggers))?;
        engine.run(0..4, Limit::epochs(1))?;
        Ok((rows(&loggers).len(), memory(&loggers).statuses().len()))
    });
    assert_eq!(logged.unwrap(), [(1, 1), (0, 0)]);
}
