use std::sync::Mutex;

use firebox_core::{Backend, Host, HostTensor, Result, Weights};
use firebox_dist::Communicator;
use firebox_engine::{Engine, Limit, Outcome};
use firebox_events::ITERATION_COMPLETED;
use firebox_handlers::{NonFinite, StopOnNan, Validate, trainer};

use crate::support::{POINTS, Remote, Shelf, assert_fails, line_learner, line_trainer};

type Echo<B> = Engine<'static, B, (), f64, f64>;

fn echo<B: Backend<Tensor = HostTensor>>(backend: B) -> Result<Echo<B>> {
    Engine::new(backend, (), |_, x| Ok(*x)).with(StopOnNan::new(|x: &f64| *x))
}

/// Ones, and from iteration `first` on `bad`.
fn spoilt(length: u64, first: u64, bad: f64) -> Vec<f64> {
    (1..=length).map(|iteration| if iteration < first { 1.0 } else { bad }).collect()
}

#[track_caller]
fn found(result: Result<Outcome>) -> NonFinite {
    result.unwrap_err().find::<NonFinite>().unwrap().clone()
}

/// What each rank returns from a job that fails as a whole.
fn on_failing_ranks<T: Send>(
    size: usize,
    rank: impl Fn(Communicator) -> Result<T> + Sync,
) -> Vec<T> {
    let endings = Mutex::new(Vec::new());
    let job = Communicator::run_threads(size, |communicator| {
        rank(communicator).map(|ending| endings.lock().unwrap().push(ending))
    });
    assert!(job.unwrap_err().to_string().contains("a NaN or an infinity"));
    endings.into_inner().unwrap()
}

#[test]
fn on_a_cpu_it_stops_at_once() -> Result<()> {
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let mut engine = echo(Host::new())?;
        let result = engine.run(spoilt(9, 4, bad), Limit::epochs(1));
        assert_fails(result, "there is a NaN or an infinity in the output of iteration 4");
        assert_eq!(engine.state().iteration(), 4);
    }
    Ok(())
}

#[test]
fn on_another_device_it_reads_rarely_and_still_names_the_first() -> Result<()> {
    let device = Remote::default();
    let mut engine = echo(device.clone())?;
    assert_eq!(found(engine.run(spoilt(500, 123, f64::NAN), Limit::epochs(1))).iteration(), 123);
    assert_eq!((engine.state().iteration(), device.reads()), (150, 3));

    engine.reset();
    assert_eq!(engine.run(vec![1.0; 9], Limit::epochs(1))?, Outcome::Finished);
    Ok(())
}

#[test]
fn no_way_of_ending_hides_an_unread_nan() -> Result<()> {
    for (limit, ending) in [(9, ""), (5, ""), (9, "interrupt"), (9, "terminate")] {
        let mut engine = echo(Remote::default())?;
        engine.on(ITERATION_COMPLETED.once(4), move |cx| {
            match ending {
                "interrupt" => cx.interrupt(),
                "terminate" => cx.terminate_skipping_completed(),
                _ => {}
            }
            Ok(())
        })?;
        let result = engine.run(spoilt(9, 3, f64::NAN), Limit::iterations(limit));
        assert_eq!(found(result).iteration(), 3);
    }
    Ok(())
}

#[test]
fn every_part_of_an_output_is_checked() -> Result<()> {
    let mut engine = Engine::new(Host::new(), (), |_, x: &f64| Ok(*x));
    engine.attach(StopOnNan::new(|x: &f64| (1.0, vec![0.0, *x as f32], 32usize)))?;
    assert_eq!(found(engine.run([1.0, 1e300], Limit::epochs(1))).iteration(), 2);
    Ok(())
}

#[test]
fn no_snapshot_is_taken_after_an_unread_nan() -> Result<()> {
    let mut engine = echo(Remote::default())?;
    let shelf = engine.attach(Shelf::on(ITERATION_COMPLETED.every(4)))?;
    assert_eq!(found(engine.run(spoilt(99, 10, f64::NAN), Limit::epochs(1))).iteration(), 10);
    let kept = engine.detach(shelf).unwrap().kept;
    assert_eq!(Vec::from_iter(kept.iter().map(|(iteration, _)| *iteration)), [4, 8]);
    Ok(())
}

#[test]
fn no_snapshot_is_taken_of_what_a_finite_loss_has_spoilt() -> Result<()> {
    // The third point has a finite loss, but the gradient of the slope overflows.
    let points = [(0.0, 1.0), (0.0, 1.0), (1e308, 1e10), (0.0, 1.0)];
    for group in [1, 2] {
        let mut engine = line_trainer(line_learner(0.1).accumulate(group))?;
        engine.attach(StopOnNan::new(HostTensor::clone))?;
        let shelf = engine.attach(Shelf::on(ITERATION_COMPLETED))?;
        let found = found(engine.run(points, Limit::epochs(1)));
        assert_eq!((found.iteration(), found.parameter()), (3, Some("slope")));
        assert_eq!(engine.detach(shelf).unwrap().kept.len(), 2);
    }
    Ok(())
}

#[test]
fn an_infinite_buffer_is_no_fault() -> Result<()> {
    let mut learner = line_learner(0.1);
    learner.model_mut().replace_weights([("updates".into(), vec![f64::INFINITY].into())].into())?;
    let mut engine = line_trainer(learner)?.with(StopOnNan::new(HostTensor::clone))?;
    assert_eq!(engine.run(POINTS, Limit::epochs(2))?, Outcome::Finished);
    Ok(())
}

#[test]
fn all_ranks_get_the_same_error_for_the_nan_of_one() {
    for (interval, last) in [(1, 3), (4, 4), (50, 6)] {
        let endings = on_failing_ranks(3, |communicator| {
            let data = spoilt(6, if communicator.rank() == 1 { 3 } else { 99 }, f64::NAN);
            let engine = trainer(line_learner(0.1), |cx, y: &f64| {
                let loss = cx.user.module().loss(&[(1.0, *y)]);
                Ok(cx.user.optimize(loss)?)
            })?;
            let mut engine = engine.with_communicator(communicator);
            engine.attach(StopOnNan::new(HostTensor::clone).read_every(interval))?;
            let found = found(engine.run(data, Limit::epochs(2)));
            Ok((found.to_string(), engine.state().iteration()))
        });
        let message = "there is a NaN or an infinity in the output of iteration 3 on rank 1";
        assert_eq!(endings, vec![(message.to_owned(), last); 3]);
    }
}

#[test]
fn it_works_in_evaluators_whose_shares_differ_in_length() {
    let iterations = on_failing_ranks(2, |communicator| {
        let share = [vec![1.0; 5], vec![1.0, f64::NAN]][communicator.rank()].clone();
        let mut engine = echo(Host::new())?.with_communicator(communicator);
        engine.attach(Validate::new(echo(Host::new())?, share, |(): &()| ()))?;
        Ok(found(engine.run([1.0], Limit::epochs(1))).iteration())
    });
    assert_eq!(iterations, [2, 2]);
}

#[test]
fn an_interval_of_zero_is_an_error() -> Result<()> {
    let mut engine = line_trainer(line_learner(0.1))?;
    let guard = StopOnNan::new(HostTensor::clone).read_every(0);
    assert_fails(engine.attach(guard), "or more apart, not 0");
    Ok(())
}
