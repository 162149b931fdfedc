//! Tied and frozen parameters, and parameters of other float types, on a module of two.

use firebox::dist::Communicator;
use firebox::prelude::*;
use firebox::{DType, Engine, Model, Result, Weights};

/// How the parameters `a` and `b` of a pair are made. Both start at 0.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// `b` is a clone of `a`, taken before either was drawn.
    Tied,
    /// `a` is a frozen clone of `b`.
    FrozenClone,
    /// They are apart, and `b` is frozen.
    HalfFrozen,
    Apart,
}

/// An adapter with a module of two numbers, trained by plain SGD.
pub(crate) trait Pairs: Sync {
    type Pair: Model + 'static;

    fn pair(&self, shape: Shape) -> Self::Pair;

    /// `of_a * a + of_b * b`
    fn pair_loss(pair: &Self::Pair, of_a: f64, of_b: f64) -> <Self::Pair as Model>::Loss;

    fn set_b_trains(pair: &mut Self::Pair, trains: bool);
}

type Trainer<P> = Engine<'static, <P as Weights>::Backend, Learner<P>, (), ()>;

fn trainer_of<S: Pairs>(
    learner: Learner<S::Pair>,
    of_a: f64,
    of_b: f64,
    stop: u64,
) -> Result<Trainer<S::Pair>> {
    let loss = S::pair_loss as fn(&S::Pair, f64, f64) -> _;
    trainer(learner, move |cx, (): &()| match cx.epoch() == stop {
        true => Err("the power is out".into()),
        false => Ok(cx.user.optimize(loss(cx.user.model(), of_a, of_b)).map(drop)?),
    })
}

fn values(weights: &impl Weights) -> [f64; 2] {
    let weights = weights.read_weights().unwrap();
    ["a", "b"].map(|path| weights[path].to_scalar().unwrap())
}

pub(crate) fn tied_parameters_add_their_gradients_and_stay_tied<S: Pairs>(subject: &S) {
    for ranks in [1, 2] {
        let run = tempfile::tempdir().unwrap();
        for (epochs, expected, average) in [(1, 2.0, 2.0), (3, 6.0, 4.5)] {
            let ends = Communicator::run_threads(ranks, |ranks| {
                // The one gradient has a norm of 2, so this clips nothing.
                let learner =
                    Learner::new(subject.pair(Shape::Tied), 1.0).clip_norm(2.5).average(0.5);
                let trainer = trainer_of::<S>(learner, 1.0, -3.0, 99)?.with_communicator(ranks);
                let mut trainer = trainer.with(Checkpoint::in_dir(run.path()))?;
                trainer.run([()], Limit::epochs(epochs))?;
                Ok([values(trainer.user().model()), values(&trainer.user().averaged()?)])
            });
            assert_eq!(ends.unwrap(), vec![[[expected; 2], [average; 2]]; ranks]);
        }
    }
    let mut pair = subject.pair(Shape::Tied);
    let seven = firebox::Backend::upload(pair.backend(), &vec![7f32].into()).unwrap();
    pair.replace_weights([("b".into(), seven)].into()).unwrap();
    assert_eq!(values(&pair), [7.0; 2]);
}

pub(crate) fn a_frozen_clone_keeps_its_value<S: Pairs>(subject: &S) {
    let mut pair = subject.pair(Shape::FrozenClone);
    pair.step(1.0, pair.backward(S::pair_loss(&pair, 1.0, -3.0)).unwrap()).unwrap();
    assert_eq!(values(&pair), [0.0, 3.0]);
}

pub(crate) fn a_resume_keeps_what_the_run_has_frozen_or_thawed<S: Pairs + 'static>(subject: &S) {
    for (shape, thaws, repeats, ranks, expected) in [
        (Shape::HalfFrozen, true, false, 1, [-5.0, -4.0]),
        (Shape::HalfFrozen, true, true, 1, [-5.0, -4.0]),
        (Shape::HalfFrozen, true, false, 2, [-5.0, -4.0]),
        (Shape::Apart, false, false, 1, [-5.0, -1.0]),
    ] {
        let run = tempfile::tempdir().unwrap();
        let train = |stop| {
            Communicator::run_threads(ranks, |ranks| {
                let learner = Learner::new(subject.pair(shape), 1.0);
                let mut trainer =
                    trainer_of::<S>(learner, 1.0, 1.0, stop)?.with_communicator(ranks);
                trainer.on(EPOCH_STARTED.once(2) | STARTED, move |cx| {
                    if cx.event() != Some(STARTED) || repeats && cx.epoch() >= 2 {
                        S::set_b_trains(cx.user.model_mut(), thaws);
                    }
                    Ok(())
                })?;
                trainer.attach(Checkpoint::in_dir(run.path()))?;
                trainer.run([()], Limit::epochs(5))?;
                Ok(values(trainer.user().model()))
            })
        };
        train(3).unwrap_err();
        assert_eq!(train(99).unwrap(), vec![expected; ranks]);
    }
}

pub(crate) fn a_program_that_freezes_otherwise_has_its_way_with_a_warning<S: Pairs>(subject: &S) {
    let saved = subject.pair(Shape::HalfFrozen).save().unwrap();
    let mut pair = subject.pair(Shape::Apart);
    let (loaded, said) = firebox_tests::warnings::during(|| pair.load(&saved));
    loaded.unwrap();
    assert_eq!(pair.trainable().len(), 2);
    assert!(said.concat().contains("now trains `b`"), "{said:?}");
}

/// Requires that a model of `dtype` goes on from a save as it does without one. Burn cannot load
/// `f64` state where its default is `f32`, which must be refused.
pub(crate) fn check_resumes<M: Model>(
    dtype: DType,
    case: &str,
    new: impl Fn() -> M,
    loss: impl Fn(&M) -> M::Loss,
) {
    let train = |model: &mut M| {
        for _ in 0..3 {
            model.step(0.05, model.backward(loss(model)).unwrap()).unwrap();
        }
        model.read_weights().unwrap()
    };
    let (mut unbroken, mut resumed) = (new(), new());
    let halfway = train(&mut unbroken);
    match resumed.load(&unbroken.save().unwrap()) {
        Err(refusal) if dtype == DType::F64 && case != "plain SGD" => {
            return assert!(
                refusal.to_string().contains("default float type"),
                "{case}: {refusal}"
            );
        }
        loaded => loaded.unwrap(),
    }
    let end = train(&mut unbroken);
    assert_eq!(train(&mut resumed), end, "{case} in {dtype}");
    assert_ne!(end, halfway, "{case} in {dtype}");
    assert!(end.values().all(|weight| weight.dtype() == dtype), "{case} in {dtype}");
}
