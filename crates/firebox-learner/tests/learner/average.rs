use firebox_core::{Result, Weights};
use firebox_learner::schedule::from_fn;

use crate::{POINTS, assert_fails, assert_near, feed, learner, parameters};

#[test]
fn the_average_moves_once_for_each_update_by_the_scheduled_decay() -> Result<()> {
    // This decay makes it the plain mean.
    let decay = from_fn(|update| update as f64 / (update + 1) as f64);
    let (mut learner, mut sums) = (learner(0.1).accumulate(2).average(decay), [0.0; 2]);
    assert_eq!(learner.averaged()?.module(), learner.module());
    for pair in POINTS.chunks(2) {
        pair.iter().try_for_each(|point| feed(&mut learner, &[*point]).map(drop))?;
        learner.flush()?;
        let [slope, intercept] = parameters(learner.module());
        sums = [sums[0] + slope, sums[1] + intercept];
    }
    let averaged = learner.averaged()?;
    assert_near(&parameters(averaged.module()), &sums.map(|sum| sum / 3.0), 1e-12);
    assert_eq!(averaged.read_weights()?["updates"].to_scalar()?, 3.0, "a buffer is not averaged");
    Ok(())
}

#[test]
fn it_does_not_change_the_training() -> Result<()> {
    let (mut plain, mut averaging) = (learner(0.1), learner(0.1).average(0.9));
    for point in POINTS {
        assert_eq!(feed(&mut plain, &[point])?, feed(&mut averaging, &[point])?);
        averaging.averaged()?;
    }
    Ok(())
}

#[test]
fn a_bad_decay_or_a_missing_average_is_an_error() {
    let mut bad = learner(0.1).average(1.5);
    assert_fails(feed(&mut bad, &POINTS), "must be from 0 to 1, not 1.5");
    assert_eq!(bad.updates(), 0);
    assert_fails(learner(0.1).averaged(), "add `.average(decay)`");
}
