use firebox_core::Result;
use firebox_dist::Communicator;
use firebox_engine::{Limit, Outcome};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED};
use firebox_handlers::EarlyStopping;

use crate::support::{assert_fails, check_resume, counter, scoring};

/// The epoch at which a run stops whose validations give `scores`, if it stops.
fn stop(stopping: EarlyStopping, scores: &'static [f64]) -> Option<u64> {
    let validate = scoring(|count| scores[count as usize - 1]);
    let mut engine = counter().with(stopping).unwrap().with(validate).unwrap();
    let outcome = engine.run([0], Limit::epochs(scores.len() as u64)).unwrap();
    (outcome == Outcome::Terminated).then(|| engine.state().epoch())
}

#[test]
fn it_stops_when_patience_runs_out() {
    let rising = || EarlyStopping::maximize("val/score").patience(2);
    let falling = || EarlyStopping::minimize("val/score").patience(2);
    assert_eq!(stop(rising(), &[1.0, 0.5, 2.0, 2.0, 1.0, 9.0]), Some(5));
    assert_eq!(stop(rising(), &[1.0, 0.5, 2.0, 1.0, 3.0]), None);
    assert_eq!(stop(falling(), &[1.0, 0.5, 2.0, 0.6, 0.0]), Some(4));
    assert_eq!(stop(rising().min_delta(0.5), &[1.0, 1.25, 1.5, 9.0]), Some(3));
    assert_eq!(stop(falling().min_delta(0.5), &[2.0, 1.75, 1.25, 1.0, 1.0]), Some(5));
    assert_eq!(stop(falling(), &[f64::NAN, 1.0, f64::NAN, f64::NAN, 0.0]), Some(4));
    assert_eq!(stop(falling(), &[f64::NAN, f64::NAN, 0.0]), Some(2));
}

#[test]
fn it_tells_its_reason_and_its_best() -> Result<()> {
    let mut engine = counter().with(scoring(|count| count.abs_diff(4) as f64 + 0.5))?;
    let stopping = engine.attach(EarlyStopping::minimize("val/score").patience(1))?;
    engine.run([0, 0], Limit::epochs(9))?;
    let reason = "`val/score` has not improved on 0.5000 since iteration 4";
    assert_eq!(engine.termination_reason(), Some(reason));
    let stopping = engine.attachment(stopping).unwrap();
    assert_eq!((stopping.best(), stopping.best_iteration()), (Some(0.5), Some(4)));
    Ok(())
}

#[test]
fn patience_counts_validations_however_they_fall() -> Result<()> {
    let rare = scoring(|_| 1.0).every_epochs(3);
    let frequent = scoring(|_| 1.0).every_iterations(2);
    let twice = scoring(|_| 1.0).on(ITERATION_COMPLETED.every(4) | EPOCH_COMPLETED);
    for (validate, last) in [(rare, 36), (frequent, 6), (twice, 12)] {
        let other = scoring(|_| 0.0).named("other").every_iterations(1);
        let stopping = EarlyStopping::maximize("val/score").patience(2);
        let mut engine = counter().with(other)?.with(validate)?.with(stopping)?;
        engine.run([0; 4], Limit::epochs(20))?;
        assert_eq!(engine.state().iteration(), last);
    }
    Ok(())
}

#[test]
fn it_watches_what_a_handler_publishes() -> Result<()> {
    let mut engine = counter().with(scoring(|_| 1.0).every_iterations(1))?;
    engine.attach(EarlyStopping::maximize("val/derived").patience(1))?;
    engine.attach(EarlyStopping::maximize("rare").patience(9).on(EPOCH_COMPLETED.every(2)))?;
    engine.on(EPOCH_COMPLETED, |cx| {
        cx.set_metric("val/derived", cx.epoch().min(2) as f64);
        if cx.epoch() == 2 {
            cx.set_metric("rare", 1.0);
        }
        Ok(())
    })?;
    engine.run([0, 0], Limit::epochs(9))?;
    assert_eq!(engine.state().epoch(), 3);
    Ok(())
}

#[test]
fn a_misspelt_name_is_an_error_that_lists_the_known_ones() -> Result<()> {
    for name in ["val/scor", "score", "valid/score"] {
        let message = format!("there is no metric `{name}`; there are `val/score`");
        let mut engine = counter().with(scoring(|_| 1.0))?.with(EarlyStopping::maximize(name))?;
        assert_fails(engine.run([0], Limit::epochs(9)), &message);
        assert_eq!(engine.state().epoch(), 1);

        // Neither of these runs would come to the end of an epoch.
        for limit in [Limit::iterations(99), Limit::iterations(99).epoch_length(100)] {
            let validate = scoring(|_| 1.0).every_iterations(5);
            let mut engine = counter().with(validate)?.with(EarlyStopping::maximize(name))?;
            assert_fails(engine.run(std::iter::repeat(0), limit), &message);
            assert_eq!(engine.state().iteration(), 5);
        }
    }
    let mut bare = counter().with(EarlyStopping::maximize("val/score"))?;
    assert_fails(bare.run([0], Limit::epochs(2)), "no metric `val/score`, nor any other");
    Ok(())
}

#[test]
fn a_run_that_gave_no_occasion_to_look_ends_with_a_warning() -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    // While it knows of only one subscriber, tracing may cache another thread's lack of one.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen()?).finish();
    let mut engine = counter().with(EarlyStopping::minimize("loss"))?;
    tracing::subscriber::with_default(subscriber, || engine.run([0; 9], Limit::iterations(5)))?;
    let warning = "`loss` was watched, but never judged: there is no metric `loss`";
    assert!(std::fs::read_to_string(log.path())?.contains(warning));
    Ok(())
}

#[test]
fn settings_and_metrics_that_make_no_sense_are_errors() -> Result<()> {
    let run = |stopping: EarlyStopping| {
        let mut engine = counter().with(stopping)?;
        engine.on(EPOCH_COMPLETED, |cx| {
            cx.set_metric("recall", vec![1.0, 0.5]);
            Ok(())
        })?;
        engine.run([0], Limit::epochs(1))
    };
    let stopping = || EarlyStopping::maximize("recall");
    assert_fails(counter().attach(stopping().patience(0)), "1 or more, not 0");
    assert_fails(counter().attach(stopping().min_delta(f64::NAN)), "0 or more, not NaN");
    assert_fails(run(stopping()), "only a single number can be watched");
    Ok(())
}

#[test]
fn a_resumed_run_stops_where_an_unbroken_one_does() {
    let build = || {
        let validate = scoring(|count| count.abs_diff(4) as f64).every_iterations(2);
        let mut engine = counter().with(validate)?;
        let stopping = engine.attach(EarlyStopping::minimize("val/score").patience(3))?;
        Ok((engine, stopping))
    };
    check_resume(build, &[0; 3], Limit::epochs(9), |engine, stopping| {
        assert_eq!(engine.state().iteration(), 10);
        engine.attachment(stopping).unwrap().best_iteration()
    });
}

#[test]
fn a_new_run_forgets_the_old_best() -> Result<()> {
    let stopping = EarlyStopping::minimize("val/score").patience(2);
    let mut engine = counter().with(scoring(|count| count as f64))?.with(stopping)?;
    for _ in 0..2 {
        engine.reset();
        engine.run([0], Limit::epochs(9))?;
        assert_eq!(engine.state().epoch(), 3);
    }
    Ok(())
}

#[test]
fn all_ranks_go_by_the_value_of_rank_zero() -> Result<()> {
    let epochs = Communicator::run_threads(3, |communicator| {
        let peak = [4, 1, 9][communicator.rank()];
        let validate = scoring(move |count| count.abs_diff(peak) as f64);
        let mut engine = counter().with_communicator(communicator).with(validate)?;
        engine.attach(EarlyStopping::minimize("val/score").patience(2))?;
        engine.run([0], Limit::epochs(20))?;
        Ok(engine.state().epoch())
    })?;
    assert_eq!(epochs, [6, 6, 6]);
    Ok(())
}
