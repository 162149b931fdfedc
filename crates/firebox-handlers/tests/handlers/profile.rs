//! The `Profile` attachment.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use firebox_core::testing::LineModel;
use firebox_core::{Host, HostTensor, bail};
use firebox_dist::Communicator;
use firebox_engine::{Cx, Data, Engine, Limit, Outcome};
use firebox_events::{
    GET_BATCH_STARTED, HandlerId, ITERATION_COMPLETED, ITERATION_STARTED, Trigger,
};
use firebox_handlers::{Profile, Validate, trainer};
use firebox_learner::Learner;
use firebox_profile::{EtDump, Options, log_tensor, scope};
use tempfile::tempdir;

const FAILS: f32 = -1.0;
const PANICS: f32 = -2.0;

/// An engine whose output is its batch, which `profile` logs.
fn echo(profile: Profile<Host, f32>) -> Engine<'static, Host, (), f32, f32> {
    let engine = Engine::new(Host::new(), (), |_, &x: &f32| match x {
        FAILS => bail!("a bad batch"),
        PANICS => panic!("a worse batch"),
        _ => Ok(x),
    });
    engine.with(profile.tensor("x", |x: &f32| *x)).unwrap()
}

fn at<U, T, O>(
    engine: &mut Engine<'_, Host, U, T, O>,
    trigger: Trigger,
    act: impl Fn(&mut Cx<'_, Host, U, T, O>) + 'static,
) -> HandlerId {
    let handler = engine.on(trigger, move |cx| {
        act(cx);
        Ok(())
    });
    handler.unwrap()
}

fn open(dir: &Path) -> EtDump {
    EtDump::open(dir.join("profile.etdp"), Some(&dir.join("profile.bin"))).unwrap()
}

fn runs(dir: &Path) -> Vec<String> {
    open(dir).runs().map(|run| run.name().into()).collect()
}

fn values(dump: &EtDump) -> Vec<f64> {
    dump.tensors().unwrap().iter().map(|logged| logged.tensor.to_scalar().unwrap()).collect()
}

fn learner() -> Learner<LineModel> {
    Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1)
}

#[test]
fn the_chosen_steps_are_recorded_across_epochs_and_written_at_once() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("new");
    let mut engine = echo(Profile::in_dir(&path).skip(2).record(3));
    let early = path.clone();
    at(&mut engine, ITERATION_STARTED.once(6), move |_| {
        assert_eq!(runs(&early), ["step 3", "step 4", "step 5"]);
    });
    engine.run([1.0, 2.0, 3.0], Limit::epochs(3)).unwrap();
    assert_eq!(values(&open(&path)), [3.0, 1.0, 2.0]);
}

#[test]
fn a_fetch_that_finds_no_batch_is_no_step() {
    let dir = tempdir().unwrap();
    let mut engine = echo(Profile::in_dir(&dir).skip(1).record(3));
    engine.run(Data::stream(|| [1.0, 2.0].into_iter().filter(|_| true)), Limit::epochs(3)).unwrap();
    assert_eq!(runs(dir.path()), ["step 2", "step 3", "step 4"]);
    assert_eq!(values(&open(dir.path())), [2.0, 1.0, 2.0]);
}

#[test]
fn opening_the_data_again_counts_as_waiting_for_it() {
    let dir = tempdir().unwrap();
    let data = Data::stream(|| {
        let _scope = scope("shuffle");
        [1.0]
    });
    echo(Profile::in_dir(&dir).skip(0)).run(data, Limit::epochs(2).epoch_length(1)).unwrap();
    let dump = open(dir.path());
    let scopes = Vec::from_iter(dump.runs().flat_map(|run| run.scopes()));
    let shuffle = scopes.iter().position(|scope| scope.name == "shuffle").unwrap();
    assert_eq!((&*scopes[shuffle - 1].name, scopes[shuffle].depth), ("data", 1));
}

#[test]
fn a_run_without_data_has_steps_too() {
    let dir = tempdir().unwrap();
    let mut engine = Engine::new(Host::new(), (), |_, (): &()| Ok(()));
    engine.attach(Profile::in_dir(&dir).skip(1).record(2)).unwrap();
    engine.run(Data::none(), Limit::epochs(1).epoch_length(5)).unwrap();
    assert_eq!(runs(dir.path()), ["step 2", "step 3"]);
}

#[test]
fn each_part_of_a_training_step_and_each_handler_has_its_scope() {
    let dir = tempdir().unwrap();
    let mut trainer = trainer(learner(), |cx, point: &(f64, f64)| {
        let loss = {
            let _scope = scope("line");
            log_tensor(cx.backend(), "x", point.0);
            cx.user.module().loss(&[*point])
        };
        Ok(cx.user.optimize(loss)?)
    })
    .unwrap();
    let evaluator = Engine::new(Host::new(), (), |_, _: &u8| {
        let _scope = scope("forward");
        Ok(())
    });
    trainer.attach(Validate::new(evaluator, [1, 2, 3], |_| ())).unwrap();
    at(&mut trainer, ITERATION_COMPLETED.once(1), |cx| cx.request_snapshot());
    let (_, line) = (trainer.on(GET_BATCH_STARTED, |_| Ok(())).unwrap(), line!());
    trainer.attach(Profile::in_dir(&dir).skip(0).tensor("loss", HostTensor::clone)).unwrap();
    trainer.run([(1.0, 3.0), (2.0, 5.0)], Limit::epochs(1)).unwrap();

    let dump = open(dir.path());
    let summary = dump.summary();
    let count = |name: &str| summary.scope(name).map_or(0, |scope| scope.count);
    let handler = format!("handler profile.rs:{line}");
    for name in ["data", "step", "forward", "line", "backward", "optimizer", &handler] {
        assert_eq!(count(name), 2, "{name} in\n{summary}");
    }
    let rest = ["save checkpoint", "validate val", "validate val/step", "validate val/forward"];
    assert_eq!(rest.map(count), [1, 1, 3, 3], "{summary}");
    assert_eq!(values(&dump)[..3], [1.0, 9.0, 2.0]);
}

#[test]
fn each_rank_writes_its_own_files_and_times_its_collectives() {
    let dir = tempdir().unwrap();
    Communicator::run_threads(2, |communicator| {
        let point = (0.0, communicator.rank() as f64 + 1.0);
        let mut trainer = trainer(learner(), |cx, point: &(f64, f64)| {
            Ok(cx.user.optimize(cx.user.module().loss(&[*point]))?)
        })?
        .with_communicator(communicator);
        trainer
            .attach(Profile::in_dir(&dir).skip(0).record(1).tensor("loss", HostTensor::clone))?;
        trainer.run([point; 4], Limit::epochs(1))
    })
    .unwrap();
    for (file, loss) in [("profile.etdp", 1.0), ("profile.rank1.etdp", 4.0)] {
        let dump = EtDump::open(dir.path().join(file), None).unwrap();
        assert_eq!(values(&dump), [loss]);
        assert!(dump.summary().scope("collective").is_some());
    }
}

#[test]
fn a_run_that_ends_fails_or_panics_early_leaves_what_was_recorded() {
    for (last, expected) in [(3.0, &[2.0, 3.0][..]), (FAILS, &[2.0]), (PANICS, &[2.0])] {
        let dir = tempdir().unwrap();
        let run = || echo(Profile::in_dir(&dir).skip(1)).run([1.0, 2.0, last], Limit::epochs(1));
        let has_succeeded = catch_unwind(AssertUnwindSafe(run)).is_ok_and(|ran| ran.is_ok());
        assert_eq!(has_succeeded, last > 0.0);
        assert_eq!(runs(dir.path()), ["step 2", "step 3"]);
        assert_eq!(values(&open(dir.path())), expected);
    }
}

#[test]
fn a_run_that_records_nothing_writes_valid_files_but_replaces_none() {
    let dir = tempdir().unwrap();
    for (skip, expected) in [(9, "empty"), (0, "step 1"), (9, "step 1")] {
        echo(Profile::in_dir(&dir).skip(skip)).run([1.0], Limit::epochs(1)).unwrap();
        assert_eq!(runs(dir.path()), [expected]);
    }
}

#[test]
fn a_pause_keeps_the_count_and_a_new_run_starts_it_again() {
    let dir = tempdir().unwrap();
    let mut engine = echo(Profile::in_dir(&dir).skip(1).record(2));
    let pause = at(&mut engine, ITERATION_COMPLETED.once(2), |cx| cx.interrupt());
    assert_eq!(engine.run([1.0, 2.0, 3.0, 4.0], Limit::epochs(1)).unwrap(), Outcome::Interrupted);
    assert_eq!(values(&open(dir.path())), [2.0]);

    drop(scope("between runs"));
    engine.remove_handler(pause);
    engine.run_again(Limit::epochs(1)).unwrap();
    assert_eq!(values(&open(dir.path())), [2.0, 3.0]);
    assert_eq!(open(dir.path()).summary().scope("between runs"), None);

    engine.run([5.0, 6.0, 7.0, 8.0], Limit::epochs(1)).unwrap();
    assert_eq!(values(&open(dir.path())), [6.0, 7.0]);
}

#[test]
fn the_options_are_honoured() {
    let dir = tempdir().unwrap();
    let run = |options| {
        let profile = Profile::in_dir(&dir).skip(0).record(u64::MAX).options(options);
        echo(profile).run([1.0, 2.0, 3.0], Limit::epochs(1)).unwrap()
    };
    run(Options::new().enabled(false));
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);

    assert_eq!(run(Options::new().debug_buffer_size(4)), Outcome::Finished);
    let dump = open(dir.path());
    assert_eq!((dump.runs().len(), values(&dump), dump.dropped().tensors), (3, vec![1.0], 2));
}

#[test]
fn a_profile_that_cannot_work_is_refused_before_the_first_step() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut engine = echo(Profile::in_dir(file.path().join("below")));
    let error = engine.run([1.0], Limit::epochs(1)).unwrap_err().to_string();
    assert!(error.contains("cannot make") && engine.state().iteration() == 0, "{error}");

    let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
    let error = engine.attach(Profile::in_dir(&file).record(0)).unwrap_err().to_string();
    assert!(error.contains("1 step or more"), "{error}");
}

#[test]
fn a_failed_write_does_not_stop_the_training_and_is_tried_again() {
    for is_cleared in [false, true] {
        let dir = tempdir().unwrap();
        let obstacle = dir.path().join("profile.etdp");
        fs::create_dir(&obstacle).unwrap();
        let mut engine = echo(Profile::in_dir(&dir).skip(0).record(1));
        if is_cleared {
            engine.on(ITERATION_STARTED.once(3), move |_| Ok(fs::remove_dir(&obstacle)?)).unwrap();
        }
        match engine.run([1.0, 2.0, 3.0], Limit::epochs(1)) {
            Ok(_) => assert_eq!(values(&open(dir.path())), [1.0]),
            Err(error) => assert!(!is_cleared && error.to_string().contains("cannot write")),
        }
        assert_eq!(engine.state().iteration(), 3);
    }
}
