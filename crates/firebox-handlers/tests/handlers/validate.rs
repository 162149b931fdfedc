use std::cell::RefCell;

use firebox_core::{Host, Result, Weights};
use firebox_engine::{Data, Engine, Limit};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, STARTED};
use firebox_handlers::{VALIDATION_COMPLETED, Validate};

use crate::support::{
    POINTS, assert_fails, check_resume, counter, line_learner, line_trainer, scoring,
};

#[test]
fn it_validates_every_n_epochs_or_iterations() -> Result<()> {
    let validate = || scoring(|count| count as f64);
    for (validate, expected) in [
        (validate(), &[3.0, 6.0, 9.0, 12.0][..]),
        (validate().every_epochs(2), &[6.0, 12.0]),
        (validate().every_iterations(5), &[5.0, 10.0]),
    ] {
        let scores = RefCell::new(Vec::new());
        let mut engine = Engine::new(Host::new(), 0, |cx, _: &u8| {
            *cx.user += 1;
            Ok(())
        });
        engine.on(VALIDATION_COMPLETED, |cx| {
            scores.borrow_mut().extend(cx.metric("val/score")?);
            Ok(())
        })?;
        engine.with(validate)?.run([0; 3], Limit::epochs(4))?;
        assert_eq!(*scores.borrow(), expected);
    }
    Ok(())
}

#[test]
fn it_withdraws_its_own_stale_metrics_and_no_others() -> Result<()> {
    let evaluator = Engine::new(Host::new(), 0, |cx, _: &u8| {
        cx.set_metric(&format!("at_{}", cx.user), 0.0);
        Ok(())
    });
    let mut engine = counter().with(scoring(|_| 1.0).named("val/averaged"))?;
    engine.attach(Validate::new(evaluator, [0], |count: &u64| *count))?;
    engine.run([0], Limit::epochs(2))?;
    let names = Vec::from_iter(engine.state().metrics().iter().map(|(name, _)| name));
    assert_eq!(names, ["val/at_2", "val/averaged/score"]);
    Ok(())
}

#[test]
fn it_does_not_change_what_the_training_draws() -> Result<()> {
    let draws = |validates: bool| {
        let host = Host::new();
        let mut engine = Engine::new(host.clone(), Vec::new(), |cx, _: &u8| {
            cx.user.push(cx.backend().random());
            Ok(())
        });
        if validates {
            let evaluator = Engine::new(host, (), |cx, _: &u8| Ok(cx.backend().random()));
            let validate = Validate::new(evaluator, [0, 0], |_: &Vec<f64>| ());
            engine.attach(validate.on(ITERATION_COMPLETED | EPOCH_COMPLETED))?;
        }
        engine.run([0; 3], Limit::epochs(2)).map(|_| engine.into_user())
    };
    assert_eq!(draws(true)?, draws(false)?);
    Ok(())
}

#[test]
fn data_that_cannot_start_again_is_an_error() -> Result<()> {
    let validate = Validate::new(counter(), Data::once([0, 0]), |_: &u64| 0);
    let mut engine = counter().with(validate)?;
    assert_fails(engine.run([0], Limit::epochs(2)), "can be read only once");
    assert_eq!(engine.state().epoch(), 2);
    Ok(())
}

#[test]
fn a_validation_at_the_start_is_not_repeated_on_a_resume() {
    let build = || Ok((counter().with(scoring(|count| count as f64).on(STARTED))?, ()));
    check_resume(build, &[0; 2], Limit::epochs(2), |engine, ()| {
        assert_eq!(engine.state().metrics().scalar("val/score"), Some(0.0));
    });
}

#[test]
fn averaged_validates_the_moving_average_and_needs_one() -> Result<()> {
    let build = |learner| {
        let evaluator = Engine::new(Host::new(), line_learner(0.0).eval(), |cx, x: &f64| {
            cx.set_metric("height", cx.user.module().forward(*x));
            Ok(())
        });
        let averaged = Validate::averaged(evaluator, [1.0]);
        line_trainer(learner)?.with(averaged.named("ema").every_iterations(5))
    };
    let mut trainer = build(line_learner(0.1).average(0.9))?;
    trainer.run(POINTS, Limit::epochs(1))?;
    let height = trainer.state().metrics().scalar("ema/height");
    assert_eq!(height, Some(trainer.user().averaged()?.module().forward(1.0)));
    assert_ne!(height, Some(trainer.user().module().forward(1.0)));

    assert_fails(build(line_learner(0.1))?.run(POINTS, Limit::epochs(1)), "`.average(decay)`");
    Ok(())
}
