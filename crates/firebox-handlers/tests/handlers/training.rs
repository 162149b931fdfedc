//! A learner in an engine: `trainer`, `Optimize` and the supervised engines.

use firebox_core::testing::{Line, LineModel};
use firebox_core::{Host, Persist, Result, Weights};
use firebox_dist::Communicator;
use firebox_engine::{Engine, Limit};
use firebox_events::ITERATION_COMPLETED;
use firebox_handlers::{Optimize, Validate, supervised_evaluator, supervised_trainer};
use firebox_learner::Learner;
use firebox_learner::schedule::{Schedule, cosine};

use crate::support::{POINTS, Point, check_resume, line_learner, line_trainer};

fn columns(line: &Line, batch: &[Point]) -> (Vec<f64>, Vec<f64>) {
    batch.iter().map(|&(x, y)| (line.forward(x), y)).unzip()
}

/// Validates what `derive` gives, and publishes its line's value at 1 as `<name>/height`.
fn height(
    name: &str,
    derive: fn(&Learner<LineModel>) -> Result<LineModel>,
) -> Validate<Host, Learner<LineModel>, LineModel, f64, ()> {
    let evaluator = Engine::new(Host::new(), line_learner(0.0).eval(), |cx, x: &f64| {
        cx.set_metric("height", cx.user.module().forward(*x));
        Ok(())
    });
    Validate::try_new(evaluator, [1.0], move |learner| Ok(derive(learner)?)).named(name)
}

#[test]
fn no_way_of_ending_loses_a_partial_group() -> Result<()> {
    let cases = [
        (Limit::epochs(2), "", 4),
        (Limit::iterations(4), "", 2),
        (Limit::epochs(2), "run", 2),
        (Limit::epochs(1), "epoch", 2),
    ];
    for (limit, cut, updates) in cases {
        let mut engine = line_trainer(line_learner(0.1).accumulate(3))?;
        engine.on(ITERATION_COMPLETED.once(4), move |cx| {
            match cut {
                "run" => cx.terminate_skipping_completed(),
                "epoch" => cx.terminate_epoch_skipping_completed(),
                _ => {}
            }
            Ok(())
        })?;
        engine.run(POINTS, limit)?;
        assert_eq!(engine.user().updates(), updates, "{limit:?} {cut}");
    }
    Ok(())
}

#[test]
fn uneven_supervised_batches_add_up_to_one_large_batch() -> Result<()> {
    let train = |group, batches: Vec<&'static [Point]>| {
        let learner = line_learner(0.1).accumulate(group);
        let mut engine = supervised_trainer(learner, |line: &Line, batch: &&[Point]| {
            let (predictions, targets) = columns(line, batch);
            (line.loss(batch), predictions, targets)
        })?;
        engine.run(batches, Limit::epochs(3)).map(|_| engine.user().module().forward(1.0))
    };
    let (large, small) = (train(1, vec![&POINTS])?, train(4, vec![&POINTS[..4], &POINTS[4..]])?);
    assert!((large - small).abs() < 1e-12, "{large} and {small}");
    Ok(())
}

#[test]
fn a_supervised_evaluator_gives_the_loss_with_its_weight() -> Result<()> {
    let model = LineModel::new(Host::new(), 2.0, 0.0);
    let mut engine = supervised_evaluator(model, |line: &Line, batch: &[Point; 2]| {
        let (predictions, targets) = columns(line, batch);
        (line.loss(batch).value(), predictions, targets)
    });
    engine.run([[(1.0, 2.0), (2.0, 6.0)]], Limit::epochs(1))?;
    let output = engine.output().unwrap();
    assert_eq!(output.weighted_loss(), (2.0.into(), 2));
    assert_eq!(output.pair(), (vec![2.0, 4.0].into(), vec![2.0, 6.0].into()));
    Ok(())
}

#[test]
fn a_validation_in_mid_group_does_not_change_the_training() -> Result<()> {
    let engine = || line_trainer(line_learner(0.1).accumulate(3));
    let validate = height("val", |learner| Ok(learner.eval())).every_iterations(2);
    let [plain, validated] = [engine()?, engine()?.with(validate)?].map(|mut engine| {
        engine.run(POINTS, Limit::epochs(2)).unwrap();
        engine.user().save().unwrap()
    });
    assert_eq!(plain, validated);
    Ok(())
}

#[test]
fn averaged_weights_are_validated_beside_the_plain_ones_across_a_resume() {
    let build = || {
        let learner = line_learner(cosine(0.2, 0.01, 6).warm_up(2));
        let engine = line_trainer(learner.accumulate(2).clip_norm(2.0).average(0.75))?;
        let engine = engine.with(height("val", |learner| Ok(learner.eval())))?;
        Ok((engine.with(height("ema", Learner::averaged))?, ()))
    };
    check_resume(build, &POINTS, Limit::epochs(3), |engine, ()| {
        let (learner, metrics) = (engine.user(), engine.state().metrics());
        let averaged = learner.averaged().unwrap().module().forward(1.0);
        assert_eq!(metrics.scalar("ema/height"), Some(averaged));
        assert_eq!(metrics.scalar("val/height"), Some(learner.module().forward(1.0)));
        assert_ne!(metrics.scalar("val/height"), Some(averaged));
    });
}

#[test]
fn all_ranks_keep_the_same_average() -> Result<()> {
    let averages = Communicator::run_threads(2, |communicator| {
        let rank = communicator.rank();
        let learner = Learner::new(LineModel::new(Host::new(), rank as f64, 0.0), 0.1);
        let mut engine = line_trainer(learner.average(0.9))?.with_communicator(communicator);
        engine.run(POINTS[rank..][..3].to_vec(), Limit::epochs(2))?;
        engine.user().averaged()?.read_weights()
    })?;
    assert_eq!(averages[0], averages[1]);
    Ok(())
}

#[test]
fn each_learner_of_a_state_gets_its_last_group() -> Result<()> {
    type Pair = (Learner<LineModel>, Learner<LineModel>);
    let pair = (line_learner(0.1).accumulate(2), line_learner(0.1).accumulate(4));
    let mut engine = Engine::new(Host::new(), pair, |cx, point: &Point| {
        for learner in [&mut cx.user.0, &mut cx.user.1] {
            learner.optimize(learner.module().loss(&[*point]))?;
        }
        Ok(())
    });
    engine.attach(Optimize::new("first", |pair: &mut Pair| &mut pair.0))?;
    engine.attach(Optimize::new("second", |pair: &mut Pair| &mut pair.1))?;
    engine.run(POINTS, Limit::epochs(1))?;
    assert_eq!((engine.user().0.updates(), engine.user().1.updates()), (3, 2));
    Ok(())
}
