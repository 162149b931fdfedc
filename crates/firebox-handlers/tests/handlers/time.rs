//! A loaded machine can only make a step longer, so these tests bound times from below, or by a
//! clock of their own.

use std::thread::sleep;
use std::time::{Duration, Instant};

use firebox_core::{Host, Result};
use firebox_engine::{Engine, Limit, Outcome};
use firebox_events::{COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED, STARTED};
use firebox_handlers::{TimeLimit, Timer};

use crate::support::{Shelf, counter, snapshot_of};

const NAP: Duration = Duration::from_millis(30);
const HOUR: Duration = Duration::from_secs(3600);

/// Sleeps for as many naps as each batch says.
fn sleeper() -> Engine<'static, Host, (), u32, ()> {
    Engine::new(Host::new(), (), |_, naps| {
        sleep(NAP * *naps);
        Ok(())
    })
}

#[test]
fn a_run_stops_when_its_time_is_up_and_not_before() -> Result<()> {
    let mut engine = counter().with(TimeLimit::stop_after(HOUR))?;
    assert_eq!(engine.run([0; 9], Limit::epochs(2))?, Outcome::Finished);

    let mut engine = counter();
    let limit = engine.attach(TimeLimit::stop_after(NAP * 4))?;
    assert_eq!(engine.run(std::iter::repeat(0), Limit::epochs(1))?, Outcome::Terminated);
    assert!(engine.attachment(limit).unwrap().spent() >= NAP * 4);
    assert_eq!(engine.termination_reason(), Some("the time limit of 0.1s is reached"));
    Ok(())
}

#[test]
fn time_that_was_spent_survives_a_resume() -> Result<()> {
    let (data, first) = (vec![2, 0, 0, 0], ITERATION_COMPLETED.once(1));
    let engine = sleeper().with(TimeLimit::stop_after(HOUR))?;
    let snapshot = snapshot_of(engine, data.clone(), Limit::epochs(1), first)?;

    let mut engine = sleeper().with(Shelf::holding(snapshot))?;
    engine.attach(TimeLimit::stop_after(NAP * 2))?;
    assert_eq!(engine.run(data, Limit::epochs(1))?, Outcome::Terminated);
    assert_eq!(engine.state().iteration(), 2);
    Ok(())
}

#[test]
fn a_limit_that_pauses_saves_and_always_makes_headway() -> Result<()> {
    let mut engine = counter().with(TimeLimit::pause_after(Duration::ZERO))?;
    let shelf = engine.attach(Shelf::on(COMPLETED))?;
    let outcomes = [(); 3].map(|()| engine.run([0; 3], Limit::epochs(1)).unwrap());
    assert_eq!(outcomes, [Outcome::Interrupted, Outcome::Interrupted, Outcome::Finished]);
    let kept = engine.detach(shelf).unwrap().kept;
    assert_eq!(Vec::from_iter(kept.iter().map(|(iteration, _)| *iteration)), [1, 2, 3]);
    Ok(())
}

#[test]
fn a_timer_counts_its_laps_and_nothing_else() -> Result<()> {
    let mut engine = sleeper();
    engine.on(ITERATION_COMPLETED, |_| {
        sleep(NAP);
        Ok(())
    })?;
    let steps = engine.attach(Timer::step().synced())?;
    let data = engine.attach(Timer::data())?;
    let gaps = engine.attach(Timer::between("gap", ITERATION_COMPLETED, ITERATION_COMPLETED))?;
    assert_eq!(engine.attachment(steps).unwrap().mean(), None);
    let began = Instant::now();
    engine.run([1, 0, 2], Limit::epochs(1))?;
    let whole = began.elapsed();

    let [steps, data, gaps] = [steps, data, gaps].map(|timer| engine.attachment(timer).unwrap());
    assert_eq!([steps.laps(), data.laps(), gaps.laps()], [3, 3, 2]);
    assert!(steps.mean() >= Some(NAP) && gaps.total() >= NAP * 4);
    assert!(steps.total() + data.total() <= whole - NAP * 3);
    assert!(engine.state().metrics().scalar("time/step") >= Some(2.0 * NAP.as_secs_f64()));
    Ok(())
}

#[test]
fn a_lap_goes_on_after_a_resume() -> Result<()> {
    let timers = || [Timer::epoch(), Timer::between("run", STARTED, EPOCH_COMPLETED.once(2))];
    let [epoch, run] = timers();
    let (data, third) = (vec![1, 0], ITERATION_COMPLETED.once(3));
    let engine = sleeper().with(epoch)?.with(run)?;
    let snapshot = snapshot_of(engine, data.clone(), Limit::epochs(2), third)?;

    let mut engine = sleeper().with(Shelf::holding(snapshot))?;
    let timers = timers().map(|timer| engine.attach(timer).unwrap());
    engine.run(data, Limit::epochs(2))?;
    for (timer, laps) in timers.into_iter().zip([2, 1]) {
        let timer = engine.attachment(timer).unwrap();
        assert!(timer.laps() == laps && timer.total() >= NAP * 2, "{:?}", *timer);
    }
    Ok(())
}

#[test]
fn a_pause_is_not_counted() -> Result<()> {
    let mut engine = counter();
    let timer = engine.attach(Timer::epoch())?;
    let limit = engine.attach(TimeLimit::stop_after(HOUR))?;
    engine.on(ITERATION_COMPLETED.once(1), |cx| {
        cx.interrupt();
        Ok(())
    })?;
    let began = Instant::now();
    engine.run([0; 2], Limit::epochs(1))?;
    sleep(NAP);
    engine.run_again(Limit::default())?;
    let busy = began.elapsed() - NAP;
    assert!(engine.attachment(timer).unwrap().total() <= busy);
    assert!(engine.attachment(limit).unwrap().spent() <= busy);
    Ok(())
}
