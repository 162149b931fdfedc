//! `Ok` means that all was saved, and a refusal that nothing has changed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use firebox::checkpoint::Saved;
use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{DType, Host, Record, Result};

use crate::numbers::Numbers;
use crate::support::{Diary, assert_fails, assert_has, diary, failing_at};

/// A model with a second moment, laid out as an adapter does it.
struct WithMoment {
    weight: f32,
    moment: f32,
}

impl Persist for WithMoment {
    fn save(&self) -> Result<Record> {
        let optimizer = Record::new().with_tensor("moment", self.moment.into());
        Ok(Record::new().with_tensor("w", self.weight.into()).with_child("optimizer", optimizer))
    }

    fn load(&mut self, _: &Record) -> Result<()> {
        Ok(())
    }
}

#[test]
fn an_infinite_moment_is_saved_and_a_run_that_broke_down_never_ends_well() {
    for (weight, moment, is_sound) in
        [(1.0, f32::INFINITY, true), (f32::INFINITY, 1.0, false), (1.0, f32::NAN, false)]
    {
        for ranks in [1, 2] {
            let run = tempfile::tempdir().unwrap();
            let outcomes = Communicator::run_threads(ranks, |ranks| {
                let engine = Engine::new(
                    Host::new(),
                    WithMoment { weight: 0.0, moment: 0.0 },
                    |cx, _: &u8| {
                        *cx.user = WithMoment { weight, moment };
                        Ok(())
                    },
                );
                let mut engine =
                    engine.with_communicator(ranks).with(Checkpoint::in_dir(run.path()))?;
                engine.run([0], Limit::epochs(3))
            });
            match is_sound {
                true => assert_eq!(outcomes.unwrap(), vec![Outcome::Finished; ranks]),
                false => assert_fails(outcomes, "work is not saved"),
            }
            assert_eq!(
                Saved::latest(&run).unwrap().summary().iteration,
                if is_sound { 3 } else { 0 }
            );
        }
    }
}

#[test]
fn a_second_fold_in_the_folder_of_the_first_is_an_error() {
    let fresh = || Learner::new(Numbers::new(DType::F32, 0.0), 1.0);
    let folder = tempfile::tempdir().unwrap();
    let mut trainer = trainer(fresh(), |cx, _: &u8| Ok(cx.user.optimize(-1.0)?)).unwrap();
    let checkpoint = trainer.attach(Checkpoint::in_dir(folder.path().join("0"))).unwrap();
    trainer.run(0..3, Limit::epochs(1)).unwrap();

    trainer.reset();
    *trainer.user_mut() = fresh();
    assert_fails(trainer.run(0..3, Limit::epochs(1)), "give each fold");
    assert_fails(trainer.run(0..3, Limit::epochs(2)), "its own folder");
    trainer.detach(checkpoint);
    trainer.attach(Checkpoint::in_dir(folder.path().join("1"))).unwrap();
    trainer.run(0..3, Limit::epochs(1)).unwrap();
    assert_eq!(trainer.user().updates(), 3);
}

#[test]
fn an_engine_goes_on_from_its_checkpoint_after_a_caught_panic() {
    let run = tempfile::tempdir().unwrap();
    let mut engine = diary(run.path());
    let panic_once = engine.on(ITERATION_STARTED.once(3), |cx| {
        cx.remove_this_handler();
        panic!("on purpose")
    });
    panic_once.unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| engine.run(1..=4, Limit::epochs(1)))).is_err());
    engine.run(1..=4, Limit::epochs(1)).unwrap();
    assert_eq!((engine.state().restored_from(), &**engine.user()), (Some(2), &vec![1, 2, 3, 4]));
}

#[test]
fn a_refused_resume_leaves_the_users_state_as_it_was() {
    let run = tempfile::tempdir().unwrap();
    let attempt = |group, seed| {
        let state = (0u64, Learner::new(Numbers::new(DType::F32, 0.0), 1.0).accumulate(group));
        let engine = Engine::new(Host::new(), state, |cx, _: &u8| {
            cx.user.0 += 1;
            Ok(())
        });
        let mut engine = engine.with_seed(seed).with(Checkpoint::in_dir(run.path())).unwrap();
        (engine.run(0..3, Limit::epochs(1)).is_ok(), engine.user().0, engine.state().iteration())
    };
    assert_eq!(
        [attempt(1, 0), attempt(1, 9), attempt(2, 0)],
        [(true, 3, 3), (false, 0, 0), (false, 0, 0)]
    );
}

#[test]
fn what_a_checkpoint_cannot_bring_back_is_warned_of() {
    type Change = fn(Diary) -> Diary;
    let changes: [(Change, _); 2] = [
        (Diary::without_reseeding, "other random numbers"),
        (
            |mut engine| {
                let once = engine.on(ITERATION_COMPLETED, |cx| {
                    cx.remove_this_handler();
                    Ok(())
                });
                once.map(|_| engine).unwrap()
            },
            "had removed `handler endings.rs:",
        ),
    ];
    for (change, warning) in changes {
        let run = tempfile::tempdir().unwrap();
        failing_at(3, change(diary(run.path()))).run(1..=4, Limit::epochs(1)).unwrap_err();
        let resume = || change(diary(run.path())).run(1..=4, Limit::epochs(1)).unwrap();
        assert_has(firebox_tests::warnings::during(resume).1.concat(), warning);
    }
}

#[test]
fn a_batch_weight_that_was_set_once_is_saved() {
    let new = || Learner::new(Numbers::new(DType::F64, 0.0), 1.0).accumulate(2);
    let (mut saved, mut loaded) = (new(), new());
    saved.set_batch_weight(5);
    saved.optimize(-1.0).unwrap();
    loaded.load(&saved.save().unwrap()).unwrap();
    loaded.optimize(-3.0).unwrap();
    assert_eq!(loaded.module().value(), 2.0);
}

#[test]
fn the_outputs_of_a_million_iterations_are_saved_and_resumed() {
    const ITERATIONS: u32 = 1_000_000;
    let run = tempfile::tempdir().unwrap();
    let train = |iterations: u32| {
        let mut engine = Engine::new(Host::new(), (), |_, &index: &u32| Ok(f64::from(index)));
        let kept =
            engine.attach(EpochOutputs::new("predictions of the model", f64::clone)).unwrap();
        engine.attach(Checkpoint::in_dir(run.path())).unwrap();
        engine.run(0..2 * ITERATIONS, Limit::iterations(iterations.into())).unwrap();
        let outputs = engine.attachment(kept).unwrap().outputs().joined(0).unwrap();
        (engine.state().restored_from(), outputs.to_f64s())
    };
    train(ITERATIONS);
    let (restored_from, outputs) = train(ITERATIONS + 1);
    assert_eq!(restored_from, Some(ITERATIONS.into()));
    assert!(outputs.into_iter().eq((0..=ITERATIONS).map(f64::from)));
}
