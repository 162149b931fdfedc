use firebox_core::{Host, Plain, Result};
use firebox_dist::Communicator;
use firebox_engine::{Engine, Limit};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED};
use firebox_handlers::ReduceOnPlateau;
use firebox_learner::Learner;
use firebox_learner::schedule::linear;

use crate::support::{POINTS, assert_fails, check_resume, line_learner, line_trainer};

/// The scale now, and the scale that each step had.
type Scales = (f64, Plain<Vec<f64>>);

fn halving(metric: &str) -> ReduceOnPlateau<Scales> {
    let apply = |scales: &mut Scales, scale| scales.0 = scale;
    ReduceOnPlateau::minimize(metric, apply).factor(0.5).patience(2)
}

fn engine(plateau: ReduceOnPlateau<Scales>) -> Result<Engine<'static, Host, Scales, f64, ()>> {
    let engine = Engine::new(Host::new(), Scales::default(), |cx, loss: &f64| {
        cx.user.1.push(cx.user.0);
        cx.set_metric("loss", *loss);
        Ok(())
    });
    engine.with(plateau.on(ITERATION_COMPLETED))
}

#[track_caller]
fn check(plateau: impl Fn() -> ReduceOnPlateau<Scales>, losses: &'static [f64], scales: &[f64]) {
    check_resume(
        || Ok((engine(plateau())?, ())),
        losses,
        Limit::epochs(1),
        |engine, ()| {
            assert_eq!(*engine.user().1, scales);
        },
    );
}

#[test]
fn the_scale_shrinks_on_each_plateau_across_a_resume() {
    let plain = || halving("loss");
    check(plain, &[3.0, 3.0, 2.0, 2.0, 2.0, 1.0, 1.0], &[1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.5]);
    check(plain, &[1.0; 8], &[1.0, 1.0, 1.0, 0.5, 0.5, 0.25, 0.25, 0.125]);
    check(|| plain().floor(0.3), &[1.0; 8], &[1.0, 1.0, 1.0, 0.5, 0.5, 0.3, 0.3, 0.3]);
    check(|| plain().cooldown(2), &[1.0; 8], &[1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.5, 0.25]);
    check(|| plain().min_delta(1.0), &[3.0, 2.5, 2.25, 1.0], &[1.0, 1.0, 1.0, 0.5]);
}

#[test]
fn all_ranks_scale_their_scheduled_rate_alike() -> Result<()> {
    let endings = Communicator::run_threads(2, |communicator| {
        // Only rank 0 sees a plateau.
        let slope = communicator.rank() as f64;
        let engine = line_trainer(line_learner(linear(0.25, 0.125, 2)))?;
        let mut engine = engine.with_communicator(communicator);
        engine.on(EPOCH_COMPLETED, move |cx| {
            cx.set_metric("score", slope * cx.epoch() as f64);
            Ok(())
        })?;
        let plateau = ReduceOnPlateau::maximize("score", Learner::set_rate_factor);
        let plateau = engine.attach(plateau.patience(1).factor(0.5))?;
        engine.run(POINTS, Limit::epochs(3))?;
        Ok((engine.user().learning_rate(), engine.attachment(plateau).unwrap().scale()))
    })?;
    assert_eq!(endings, [(Some(0.0625), 0.25); 2]);
    Ok(())
}

#[test]
fn settings_and_names_that_make_no_sense_are_errors() {
    let run = |plateau| engine(plateau)?.run([1.0], Limit::epochs(1));
    assert_fails(engine(halving("loss").factor(1.0)), "between 0 and 1, not 1");
    assert_fails(engine(halving("loss").floor(-0.1)), "from 0 to 1, not -0.1");
    assert_fails(run(halving("los")), "there is no metric `los`; there are `loss`");
}
