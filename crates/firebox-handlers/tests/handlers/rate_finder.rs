use firebox_core::testing::LineModel;
use firebox_core::{Persist, Result};
use firebox_dist::Communicator;
use firebox_engine::Data;
use firebox_handlers::{RateCurve, RateFinder};
use firebox_learner::Learner;
use firebox_learner::schedule::linear;

use crate::support::{POINTS, Point, assert_fails, line_learner};

fn curve(
    finder: RateFinder,
    mut learner: Learner<LineModel>,
    batch: &[Point],
) -> Result<RateCurve> {
    finder.run(&mut learner, [batch], |line, batch| line.loss(batch))
}

fn train(learner: &mut Learner<LineModel>, steps: usize) -> Result<()> {
    (0..steps).try_for_each(|_| learner.optimize(learner.module().loss(&POINTS)).map(drop))
}

#[test]
fn it_stops_at_divergence_and_suggests_a_rate_that_trains() -> Result<()> {
    let curve = curve(RateFinder::new().range(1e-6, 1e3), line_learner(0.0), &POINTS)?;
    let (&(_, first), &(rate, last)) = (&curve.points()[0], curve.points().last().unwrap());
    assert!(rate < 100.0 && last > 4.0 * first, "{rate}, {last}");

    let mut learner = line_learner(curve.suggestion().unwrap());
    train(&mut learner, 100)?;
    assert!(learner.module().loss(&POINTS).value() < first / 20.0);
    Ok(())
}

#[test]
fn each_update_has_one_rate_and_the_mean_loss_of_its_group() -> Result<()> {
    let finder = RateFinder::new().range(1e-4, 1e-1).updates(4);
    let mut learner = line_learner(0.0).accumulate(2);
    let curve = finder.run(&mut learner, [1.0, 3.0, 2.0], |line, y| line.loss(&[(0.0, *y)]))?;
    let rates = Vec::from_iter(curve.points().iter().map(|(rate, _)| format!("{rate:.3e}")));
    assert_eq!(rates, ["1.000e-4", "1.000e-3", "1.000e-2", "1.000e-1"]);
    assert_eq!(curve.points()[0].1, 5.0);
    Ok(())
}

#[test]
fn the_learner_goes_on_as_if_nothing_had_happened_even_after_an_error() -> Result<()> {
    let used = || {
        let mut learner = line_learner(linear(0.1, 0.01, 9)).accumulate(2).average(0.5);
        learner.set_rate_factor(0.5);
        train(&mut learner, 5).map(|()| learner)
    };
    let (mut tried, mut untouched) = (used()?, used()?);
    RateFinder::new().run(&mut tried, [POINTS], |line, batch| line.loss(batch))?;
    let dries_up = Data::once([POINTS; 30]);
    let failed = RateFinder::new().run(&mut tried, dries_up, |line, batch| line.loss(batch));
    assert!(failed.unwrap_err().to_string().starts_with("the trial of rates failed"));

    train(&mut tried, 6)?;
    train(&mut untouched, 6)?;
    assert_eq!(tried.save()?, untouched.save()?);
    Ok(())
}

#[test]
fn ranks_get_the_curve_of_one_process() -> Result<()> {
    let finder = RateFinder::new().range(1e-3, 0.5).updates(20);
    let lone = curve(finder.clone(), line_learner(0.0), &POINTS[..4])?;
    let curves = Communicator::run_threads(2, |communicator| {
        let share = &POINTS[2 * communicator.rank()..][..2];
        curve(finder.clone().with_communicator(communicator), line_learner(0.0), share)
    })?;
    assert_eq!((&curves[0], curves[0].points().len()), (&curves[1], 20));
    for (shared, lone) in curves[0].points().iter().zip(lone.points()) {
        assert!(shared.0 == lone.0 && (shared.1 - lone.1).abs() < 1e-12);
    }
    Ok(())
}

#[test]
fn the_weight_of_a_batch_is_put_back() -> Result<()> {
    let (mut tried, mut untouched) =
        (line_learner(0.1).accumulate(2), line_learner(0.1).accumulate(2));
    tried.set_batch_weight(7);
    untouched.set_batch_weight(7);
    RateFinder::new().run(&mut tried, [POINTS], |line, batch| line.loss(batch))?;
    train(&mut tried, 1)?;
    train(&mut untouched, 1)?;
    assert_eq!(tried.save()?, untouched.save()?);
    Ok(())
}

/// Each rank has its own weights back, so averaging their gradients would be wrong.
#[test]
fn a_trial_on_several_ranks_does_not_leave_the_learner_joined() {
    let job = Communicator::run_threads(2, |communicator| {
        let mut learner = line_learner(0.1);
        let finder = RateFinder::new().with_communicator(communicator);
        finder.run(&mut learner, [POINTS], |line, batch| line.loss(batch))?;
        train(&mut learner, 1)
    });
    assert!(job.unwrap_err().to_string().contains("its learner has not joined them"));
}

#[test]
fn any_curve_can_be_drawn() -> Result<()> {
    let falling = curve(RateFinder::new(), line_learner(0.0), &POINTS)?;
    let flat = curve(RateFinder::new(), line_learner(0.0), &[(0.0, 0.0)])?;
    let broken = curve(RateFinder::new(), line_learner(0.0), &[(0.0, f64::NAN)])?;
    let rising = curve(RateFinder::new().range(1e3, 1e300), line_learner(0.0), &POINTS)?;
    assert_eq!([&flat, &broken, &rising].map(RateCurve::suggestion), [None; 3]);
    for svg in [&falling, &flat, &broken, &rising].map(RateCurve::to_svg) {
        assert!(svg.starts_with("<svg ") && !svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
    assert!(falling.to_svg().contains(&format!("at {:.1e}", falling.suggestion().unwrap())));

    let folder = tempfile::tempdir()?;
    falling.save_svg(folder.path().join("rates.svg"))?;
    assert_eq!(std::fs::read_to_string(folder.path().join("rates.svg"))?, falling.to_svg());
    let error = falling.save_svg(folder.path().join("missing/rates.svg")).unwrap_err();
    assert!(error.to_string().contains("missing/rates.svg"));
    Ok(())
}

#[test]
fn settings_that_make_no_sense_are_errors() {
    let run = |finder| curve(finder, line_learner(0.0), &POINTS);
    assert_fails(run(RateFinder::new().range(0.0, 1.0)), "not go from 0 to 1");
    assert_fails(run(RateFinder::new().range(1.0, 0.1)), "not go from 1 to 0.1");
    assert_fails(run(RateFinder::new().range(1.0, f64::NAN)), "not go from 1 to NaN");
    assert_fails(run(RateFinder::new().updates(1)), "2 updates or more, not 1");
}
