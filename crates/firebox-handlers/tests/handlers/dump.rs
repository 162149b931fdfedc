use std::path::Path;

use firebox_core::testing::LineModel;
use firebox_core::{Host, Result};
use firebox_dump::{Comparator, DumpConfig, Dumper, Side};
use firebox_engine::{Engine, Limit, Outcome};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED};
use firebox_handlers::{Checkpoint, Dump, trainer};
use firebox_learner::Learner;

const POINTS: [(f64, f64); 3] = [(1.0, 3.0), (2.0, 5.0), (3.0, 7.0)];

fn dumper(config: DumpConfig) -> Dumper<Host> {
    Dumper::new(Host::new(), config).unwrap()
}

fn learner() -> Learner<LineModel> {
    Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1)
}

/// Each dump as `step:name`, in the order of execution.
fn dumps(dir: impl AsRef<Path>) -> Vec<String> {
    let side = Side::open(dir).unwrap();
    let report = Comparator::new().compare(&side, &side).unwrap();
    report.tensors().iter().map(|row| format!("{}:{}", row.step.unwrap(), row.name)).collect()
}

fn train(dumper: Dumper<Host>, learner: Learner<LineModel>) -> Result<Learner<LineModel>> {
    let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
        Ok(cx.user.optimize(cx.user.module().loss(&[*point]))?)
    })?;
    trainer.attach(Dump::new(dumper).learner(|learner| learner))?;
    trainer.run(POINTS, Limit::epochs(1))?;
    Ok(trainer.into_user())
}

#[test]
fn weights_come_before_each_step_and_gradients_with_each_update() {
    let dir = tempfile::tempdir().unwrap();
    let dumper = dumper(DumpConfig::in_dir(dir.path()).filter("slope"));
    let learner = train(dumper, learner().accumulate(2)).unwrap();
    let [weight, gradient] = ["param__slope", "grad__param__slope"];
    let expected = [(0, weight), (1, weight), (1, gradient), (2, weight), (2, gradient)];
    assert_eq!(dumps(&dir), expected.map(|(step, name)| format!("{step}:{name}")));
    assert_eq!(Side::open(&dir).unwrap().load(gradient).unwrap().to_f64s(), [-13.0]);
    assert!(learner.gradients().is_none());
}

#[test]
fn several_learners_are_told_apart_by_name() {
    type Pair = (Learner<LineModel>, Learner<LineModel>);
    let dir = tempfile::tempdir().unwrap();
    let mut engine = Engine::new(Host::new(), (learner(), learner()), |cx, point: &(f64, f64)| {
        Ok(cx.user.1.optimize(cx.user.1.module().loss(&[*point]))?)
    });
    let dump = Dump::new(dumper(DumpConfig::in_dir(dir.path()).filter("slope").steps(1..2)))
        .named_learner("idle", |pair: &mut Pair| &mut pair.0)
        .named_learner("busy", |pair| &mut pair.1);
    engine.attach(dump).unwrap();
    engine.run(POINTS, Limit::epochs(1)).unwrap();
    let expected = ["1:param__idle.slope", "1:param__busy.slope", "1:grad__param__busy.slope"];
    assert_eq!(dumps(&dir), expected);
}

#[test]
fn a_folder_in_use_is_refused_before_the_first_step() {
    let dir = tempfile::tempdir().unwrap();
    train(dumper(DumpConfig::in_dir(dir.path())), learner()).unwrap();
    let error = train(dumper(DumpConfig::in_dir(dir.path()).steps(99..)), learner()).unwrap_err();
    assert!(error.to_string().contains("the dumps of an earlier run"), "{error}");
}

/// Two epochs that dump in each step and after each epoch. The step fails at iteration `crash`.
fn run_until(crash: u64, dumper: Dumper<Host>, checkpoint: Checkpoint) -> Result<Outcome> {
    let mut engine = Engine::new(Host::new(), 0, |cx, batch: &f32| {
        dumper.dump("batch", *batch)?;
        if cx.iteration() == crash { Err("crash".into()) } else { Ok(()) }
    });
    engine.on(EPOCH_COMPLETED, |_| Ok(dumper.dump("epoch", 0.0f32)?))?;
    engine.attach(Dump::new(dumper.clone()))?;
    engine.attach(checkpoint)?;
    engine.run([1.0, 2.0], Limit::epochs(2))
}

#[test]
fn a_resumed_run_leaves_the_dumps_of_an_unbroken_one() {
    for trigger in [ITERATION_COMPLETED.every(2), EPOCH_COMPLETED.into()] {
        let [dir, saves] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        for crash in [2, 4, 0] {
            let checkpoint = Checkpoint::in_dir(saves.path()).on(trigger.clone());
            let outcome = run_until(crash, dumper(DumpConfig::in_dir(dir.path())), checkpoint);
            assert_eq!(outcome.is_ok(), crash == 0);
        }
        assert_eq!(dumps(&dir), ["0:batch", "1:batch", "1:epoch", "2:batch", "3:batch", "3:epoch"]);
    }
}

#[test]
fn dumping_can_begin_at_a_resume() {
    let [dir, saves] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let checkpoint = || Checkpoint::in_dir(saves.path()).every(1);
    run_until(3, Dumper::disabled(), checkpoint()).unwrap_err();
    run_until(0, dumper(DumpConfig::in_dir(dir.path())), checkpoint()).unwrap();
    assert_eq!(dumps(&dir), ["1:epoch", "2:batch", "3:batch", "3:epoch"]);
}
