//! The values of each schedule are tested beside its code. These tests put them to work.

use firebox_core::Result;
use firebox_learner::schedule::{Schedule, cosine, cosine_restarts, from_fn, linear, one_cycle};

use crate::{POINTS, assert_fails, assert_near, feed, learner};

#[test]
fn a_chained_schedule_counts_updates_not_batches() -> Result<()> {
    let schedule = linear(0.4, 0.2, 2).then(3, cosine_restarts(0.1, 0.0, 2, 1)).warm_up(2);
    let (mut learner, mut rates) = (learner(schedule).accumulate(2), Vec::new());
    for _ in 0..8 {
        feed(&mut learner, &POINTS)?;
        feed(&mut learner, &POINTS)?;
        rates.extend(learner.learning_rate());
    }
    assert_near(&rates, &[0.2, 0.4, 0.4, 0.3, 0.2, 0.1, 0.05, 0.1], 1e-12);
    Ok(())
}

#[test]
fn one_cycle_of_any_length_rises_to_its_peak_and_falls_to_its_end() -> Result<()> {
    for steps in 3..60 {
        let mut cycle = one_cycle(1.0, steps);
        let values = (0..steps).map(|step| cycle.at(step)).collect::<Result<Vec<_>>>()?;
        let (rise, fall) = values.split_at(values.iter().position(|&value| value == 1.0).unwrap());
        assert!(rise.is_sorted() && fall.iter().rev().is_sorted(), "{values:?}");
        assert_eq!((values[0], values[values.len() - 1]), (0.04, 4e-6));
    }
    Ok(())
}

#[test]
fn the_furthest_step_has_a_value() -> Result<()> {
    assert_eq!(cosine(1.0, 0.5, 10).warm_up(5).at(u64::MAX)?, 0.5);
    assert!((0.0..=1.0).contains(&cosine_restarts(1.0, 0.0, 3, 2).at(u64::MAX)?));
    assert_eq!(1.0.warm_up(0).at(0)?, 1.0);
    Ok(())
}

#[test]
fn a_rate_that_makes_no_sense_is_an_error_that_changes_nothing() -> Result<()> {
    for bad in [-0.1, f64::NAN, f64::INFINITY] {
        let mut learner = learner(from_fn(move |update| if update == 0 { 0.1 } else { bad }));
        feed(&mut learner, &POINTS)?;
        let before = learner.module().clone();
        assert_fails(feed(&mut learner, &POINTS), &format!("learning rate of update 2 is {bad}"));
        assert_eq!(*learner.module(), before);
    }
    Ok(())
}

#[test]
fn a_learner_takes_its_schedules_to_another_thread() -> Result<()> {
    let mut learner = learner(linear(0.4, 0.2, 2).warm_up(2)).average(from_fn(|_| 0.5));
    let trained = std::thread::spawn(move || feed(&mut learner, &POINTS).map(|_| learner));
    assert_eq!(trained.join().unwrap()?.learning_rate(), Some(0.2));
    Ok(())
}
