//! The update as the unit of limits, events, validations and logs.

use std::cell::RefCell;
use std::rc::Rc;

use firebox_core::{Host, HostTensor, Persist};
use firebox_engine::{Engine, Limit, Outcome};
use firebox_events::UPDATE_COMPLETED;
use firebox_handlers::{
    EarlyStopping, LearningRateMonitor, Log, Measure, StopOnNan, VALIDATION_COMPLETED, Validate,
    trainer,
};
use firebox_learner::Group;
use firebox_loggers::{Loggers, MemoryLogger};
use firebox_metrics::Mean;

use crate::support::{POINTS, assert_fails, check_resume, line_learner, line_trainer};

#[test]
fn a_limit_and_an_event_count_updates_also_those_that_end_an_epoch() {
    let mut trainer = line_trainer(line_learner(0.01).accumulate(2)).unwrap();
    let seen = Rc::new(RefCell::new(Vec::new()));
    let note = seen.clone();
    let handler = trainer.on(UPDATE_COMPLETED, move |cx| {
        note.borrow_mut().push((cx.state().updates(), cx.iteration()));
        Ok(())
    });
    handler.unwrap();
    assert_eq!(trainer.run(POINTS, Limit::updates(4)).unwrap(), Outcome::Finished);
    assert_eq!(*seen.borrow(), [(1, 2), (2, 4), (3, 5), (4, 7)]);

    // A new run counts from 0, though the learner does not.
    trainer.run(POINTS, Limit::updates(4)).unwrap();
    assert_eq!((trainer.state().updates(), trainer.user().updates()), (4, 8));
}

#[test]
fn a_row_of_the_log_has_the_loss_and_the_rates_of_its_own_update() {
    let learner = line_learner(0.01).accumulate(2).group(Group::new("body", "slope").frozen(..2));
    let (mut trainer, loggers) =
        (line_trainer(learner.unwrap()).unwrap(), Loggers::from(MemoryLogger::new()));
    trainer.attach(Measure::per_batch("loss", Mean::new(), HostTensor::clone)).unwrap();
    trainer.attach(LearningRateMonitor::new()).unwrap();
    trainer.attach(Log::to(&loggers).every_updates(2)).unwrap();
    trainer.run(POINTS, Limit::updates(4).epoch_length(100)).unwrap();
    let memory = loggers[0].with(|memory: &mut MemoryLogger| memory.clone()).unwrap();
    assert_eq!(memory.series("lr/body"), [(4, 0.0), (8, 0.01)]);
    assert_eq!(memory.series("loss")[1], (8, trainer.output().unwrap().to_scalar().unwrap()));
}

#[test]
fn a_validation_comes_by_updates_and_once_at_the_end() {
    for (limit, expected) in [(4, &[2, 4][..]), (5, &[2, 4, 5])] {
        let mut trainer = line_trainer(line_learner(0.01).accumulate(2)).unwrap();
        let evaluator = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
        trainer
            .attach(Validate::new(evaluator, [0], |_| ()).every_updates(2).and_at_end())
            .unwrap();
        let seen = Rc::new(RefCell::new(Vec::new()));
        let note = seen.clone();
        trainer
            .on(VALIDATION_COMPLETED, move |cx| {
                note.borrow_mut().push(cx.state().updates());
                Ok(())
            })
            .unwrap();
        trainer.run(POINTS, Limit::updates(limit)).unwrap();
        assert_eq!(*seen.borrow(), expected);
    }
}

#[test]
fn a_run_by_updates_with_a_thaw_and_skips_resumes_from_every_point() {
    const DATA: [(f64, f64); 5] = [(0.0, 1.0), (1.0, 3.5), (1.0, f64::NAN), (0.5, 2.0), (2.0, 4.0)];
    let build = || {
        let learner = line_learner(0.01).accumulate(2).skip_non_finite(1);
        let mut trainer = line_trainer(learner.group(Group::new("body", "slope").frozen(..3))?)?;
        trainer.attach(Measure::running("loss", Mean::new(), HostTensor::clone))?;
        trainer.attach(StopOnNan::new(HostTensor::clone))?;
        trainer.attach(LearningRateMonitor::new())?;
        Ok((trainer, ()))
    };
    check_resume(build, &DATA, Limit::updates(5), |trainer, ()| {
        let metrics = trainer.state().metrics();
        assert!(metrics.scalar("loss").unwrap().is_finite(), "a skipped batch counts in no metric");
        assert_eq!((trainer.state().updates(), metrics.scalar("skipped_updates")), (5, Some(2.0)));
        trainer.user().save().unwrap()
    });
}

#[test]
fn a_limit_of_updates_that_cannot_be_reached_is_an_error() {
    let mut bare = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
    assert_fails(
        bare.run([0], Limit::updates(1)),
        "make the engine with `trainer`, or attach `Optimize`",
    );
    let mut idle = trainer(line_learner(0.1), |_, _: &u8| Ok(())).unwrap();
    assert_fails(
        idle.run([0], Limit::updates(1)),
        "made no update at epoch 16, iteration 16, short of 1 updates",
    );
}

#[test]
fn a_misspelt_metric_fails_a_run_on_endless_data_at_its_first_validation() {
    let mut trainer = line_trainer(line_learner(0.01)).unwrap();
    let evaluator = Engine::new(Host::new(), (), |_, _: &u8| Ok(0.5)).with(Measure::per_epoch(
        "loss",
        Mean::new(),
        |loss: &f64| *loss,
    ));
    trainer.attach(Validate::new(evaluator.unwrap(), [0], |_| ()).every_updates(2)).unwrap();
    trainer.attach(EarlyStopping::minimize("val/los")).unwrap();
    let error = trainer.run(std::iter::repeat(POINTS[0]), Limit::updates(9)).unwrap_err();
    assert!(error.to_string().contains("`val/los`"), "{error}");
    assert_eq!(trainer.state().updates(), 2);
}
