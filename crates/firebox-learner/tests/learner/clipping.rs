use firebox_core::Result;

use crate::{Point, assert_fails, assert_near, feed, learner, parameters};

/// From zero, the gradients are -3 for the slope and -4 for the intercept: a norm of 5.
const POINT: Point = (0.75, 2.0);

#[test]
fn all_gradients_shrink_by_one_factor_and_only_above_the_norm() -> Result<()> {
    for (max_norm, expected) in [(1.0, [0.6, 0.8]), (4.5, [2.7, 3.6]), (6.0, [3.0, 4.0])] {
        let mut learner = learner(1.0).clip_norm(max_norm);
        feed(&mut learner, &[POINT])?;
        assert_near(&parameters(learner.module()), &expected, 1e-5);
    }
    Ok(())
}

#[test]
fn a_gradient_of_zero_stays_zero() -> Result<()> {
    let mut learner = learner(1.0).clip_norm(1.0);
    feed(&mut learner, &[(1.0, 0.0)])?;
    assert_eq!(parameters(learner.module()), [0.0, 0.0]);
    Ok(())
}

#[test]
fn watched_gradients_are_not_clipped() -> Result<()> {
    let mut learner = learner(1.0).clip_norm(1.0);
    learner.watch_gradients(true);
    feed(&mut learner, &[POINT])?;
    assert_eq!(learner.gradients().unwrap()["slope"].to_scalar()?, -3.0);
    learner.watch_gradients(false);
    assert!(learner.gradients().is_none());
    Ok(())
}

#[test]
fn a_norm_that_is_not_above_zero_is_an_error() {
    for norm in [0.0, -1.0, f64::NAN] {
        let result = feed(&mut learner(1.0).clip_norm(norm), &[POINT]);
        assert_fails(result, &format!("must be above 0, not {norm}"));
    }
}
