use firebox_core::{Host, Plain, Result, persist_fields};
use firebox_engine::{Engine, Limit};
use firebox_events::EPOCH_COMPLETED;
use firebox_handlers::Scheduled;
use firebox_learner::schedule::{Schedule, from_fn, linear, step_decay};

use crate::support::{assert_fails, check_resume};

/// Its number is not saved.
#[derive(Default)]
struct Dial {
    number: f64,
    seen: Plain<Vec<f64>>,
}

persist_fields!(Dial { seen });

fn turning(schedule: impl Schedule + 'static) -> Scheduled<Dial> {
    Scheduled::new("number", schedule, |dial: &mut Dial, value| dial.number = value)
}

/// Notes the number in each step, and its negative after each epoch.
fn engine(scheduled: Scheduled<Dial>) -> Result<Engine<'static, Host, Dial, u8, ()>> {
    let mut engine = Engine::new(Host::new(), Dial::default(), |cx, _| {
        assert_eq!(cx.state().metrics().scalar("number"), Some(cx.user.number));
        cx.user.seen.push(cx.user.number);
        Ok(())
    });
    engine.on(EPOCH_COMPLETED, |cx| {
        cx.user.seen.push(-cx.user.number);
        Ok(())
    })?;
    engine.with(scheduled)
}

#[test]
fn a_number_follows_the_iterations_across_a_resume() {
    let build = || Ok((engine(turning(linear(1.0, 5.0, 4)))?, ()));
    check_resume(build, &[0; 2], Limit::epochs(2), |engine, ()| {
        assert_eq!(*engine.user().seen, [1.0, 2.0, -2.0, 3.0, 4.0, -4.0]);
    });
}

#[test]
fn a_number_follows_the_epochs_across_a_resume() {
    let build = || Ok((engine(turning(step_decay(8.0, 0.5, 1)).per_epoch())?, ()));
    check_resume(build, &[0; 2], Limit::epochs(2), |engine, ()| {
        assert_eq!(*engine.user().seen, [8.0, 8.0, -8.0, 4.0, 4.0, -4.0]);
    });
}

#[test]
fn a_schedule_that_gives_no_number_is_an_error() -> Result<()> {
    let run = |scheduled| engine(scheduled)?.run([0; 3], Limit::epochs(1));
    assert_fails(run(turning(linear(0.0, 1.0, 0))), "1 step or more, not 0");
    assert_fails(run(turning(from_fn(|step| 1.0 / (2 - step) as f64))), "inf at its step 2");
    Ok(())
}
