//! Numbers that change with the step: learning rates, or anything else.
//!
//! A schedule is a function of the step, so there is nothing of it to save or to get out of step.
//!
//! ```
//! use firebox_learner::schedule::{Schedule, cosine};
//!
//! let mut rate = cosine(1e-3, 1e-5, 900).warm_up(100);
//! assert_eq!(rate.at(49)?, 0.5e-3);
//! assert_eq!(rate.at(100)?, 1e-3);
//! # Ok::<(), firebox_core::Error>(())
//! ```

use std::f64::consts::PI;

use firebox_core::{Result, bail, ensure};

/// A number for each step, counted from 0. A plain `f64` is a constant schedule.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a schedule",
    note = "use an `f64`, or a function of `schedule` such as `schedule::cosine`",
    note = "wrap a closure in `schedule::from_fn`, and a scheduler of Burn in `schedule::stepped`"
)]
pub trait Schedule: Send {
    /// The value at `step`. It must not depend on which steps were asked for before.
    fn at(&mut self, step: u64) -> Result<f64>;

    /// Rises in `steps` equal steps to this schedule's first value, and then follows it.
    fn warm_up(mut self, steps: u64) -> impl Schedule
    where
        Self: Sized,
    {
        Formula(move |step: u64| match step.checked_sub(steps) {
            Some(later) => self.at(later),
            None => Ok(self.at(0)? * ((step + 1) as f64 / steps as f64)),
        })
    }

    /// Follows this schedule for `steps` steps, and then `next` from its own step 0.
    fn then(mut self, steps: u64, mut next: impl Schedule) -> impl Schedule
    where
        Self: Sized,
    {
        Formula(move |step: u64| match step.checked_sub(steps) {
            Some(later) => next.at(later),
            None => self.at(step),
        })
    }
}

impl Schedule for f64 {
    fn at(&mut self, _: u64) -> Result<f64> {
        Ok(*self)
    }
}

impl Schedule for Box<dyn Schedule> {
    fn at(&mut self, step: u64) -> Result<f64> {
        (**self).at(step)
    }
}

struct Formula<F>(F);

impl<F: FnMut(u64) -> Result<f64> + Send> Schedule for Formula<F> {
    fn at(&mut self, step: u64) -> Result<f64> {
        (self.0)(step)
    }
}

/// Any function of the step.
pub fn from_fn(value: impl Fn(u64) -> f64 + Send) -> impl Schedule {
    Formula(move |step| Ok(value(step)))
}

/// A scheduler that yields one value after another, as Burn's do. `next` is
/// `|rates| rates.step().base()` on Burn 0.22, and `LrScheduler::step` on 0.21.
///
/// After a resume, a clone of the scheduler is stepped up to the current step.
pub fn stepped<S: Clone + Send>(
    scheduler: S,
    next: impl Fn(&mut S) -> f64 + Send,
) -> impl Schedule {
    let (mut current, mut yielded, mut value) = (scheduler.clone(), 0, f64::NAN);
    Formula(move |step| {
        if yielded > step + 1 {
            (current, yielded) = (scheduler.clone(), 0);
        }
        while yielded <= step {
            value = next(&mut current);
            yielded += 1;
        }
        Ok(value)
    })
}

/// Goes from `from` to `to` in a straight line over `steps` steps, and stays there.
pub fn linear(from: f64, to: f64, steps: u64) -> impl Schedule {
    Formula(move |step| Ok(between(from, to, progress(step, steps)?)))
}

/// Goes from `from` to `to` along half a cosine over `steps` steps, and stays there.
pub fn cosine(from: f64, to: f64, steps: u64) -> impl Schedule {
    Formula(move |step| Ok(between(from, to, eased(progress(step, steps)?))))
}

/// Like [`cosine`], but starts again at the end of each period. Each period is `growth` times as
/// long as the one before.
pub fn cosine_restarts(from: f64, to: f64, period: u64, growth: u64) -> impl Schedule {
    Formula(move |mut step: u64| {
        ensure!(period > 0 && growth > 0, "a cosine's period and its growth must be 1 or more");
        let mut period = period;
        while growth > 1 && step >= period {
            step -= period;
            period = period.saturating_mul(growth);
        }
        cosine(from, to, period).at(step % period)
    })
}

/// Starts at `first` and is multiplied by `factor` after every `steps` steps.
pub fn step_decay(first: f64, factor: f64, steps: u64) -> impl Schedule {
    Formula(move |step: u64| {
        ensure!(steps > 0, "a schedule must last 1 step or more, not 0");
        Ok(first * factor.powf((step / steps) as f64))
    })
}

/// Straight lines through `(step, value)` points in rising order of step; level outside them.
pub fn piecewise(points: impl Into<Vec<(u64, f64)>>) -> impl Schedule {
    let points = points.into();
    let is_rising = points.is_sorted_by(|a, b| a.0 < b.0);
    Formula(move |step| {
        ensure!(is_rising, "the steps of a piecewise schedule must rise: {points:?}");
        let (passed, ahead) = points.split_at(points.partition_point(|&(at, _)| at <= step));
        match (passed.last(), ahead.first()) {
            (Some(&(start, from)), Some(&(end, to))) => {
                linear(from, to, end - start).at(step - start)
            }
            (Some(&(_, level)), None) | (None, Some(&(_, level))) => Ok(level),
            (None, None) => bail!("a piecewise schedule needs at least one point"),
        }
    })
}

/// The one-cycle policy over `steps` steps: up from `peak / 25` in the first 30%, then down to
/// `peak / 250_000`, both along half a cosine.
pub fn one_cycle(peak: f64, steps: u64) -> impl Schedule {
    let rise = (steps.saturating_mul(3) / 10).max(1);
    let fall = steps.saturating_sub(rise + 1);
    let mut cycle =
        cosine(peak / 25.0, peak, rise).then(rise, cosine(peak, peak / 250_000.0, fall));
    Formula(move |step| {
        ensure!(steps >= 3, "one cycle needs 3 steps or more, not {steps}");
        cycle.at(step)
    })
}

fn progress(step: u64, steps: u64) -> Result<f64> {
    ensure!(steps > 0, "a schedule must last 1 step or more, not 0");
    Ok(step.min(steps) as f64 / steps as f64)
}

fn eased(progress: f64) -> f64 {
    (1.0 - (PI * progress).cos()) / 2.0
}

/// Exact at both ends.
fn between(from: f64, to: f64, progress: f64) -> f64 {
    from * (1.0 - progress) + to * progress
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(mut schedule: impl Schedule, expected: &[f64]) {
        // Backwards too, because a value must not depend on what was asked before.
        for step in (0..expected.len()).chain((0..expected.len()).rev()) {
            let value = schedule.at(step as u64).unwrap();
            assert!((value - expected[step]).abs() < 1e-12, "step {step}: {value}");
        }
    }

    #[test]
    fn each_schedule_has_its_documented_values() {
        check(linear(1.0, 0.0, 4), &[1.0, 0.75, 0.5, 0.25, 0.0, 0.0]);
        check(cosine(1.0, 0.0, 3), &[1.0, 0.75, 0.25, 0.0, 0.0]);
        check(cosine_restarts(1.0, 0.0, 2, 1), &[1.0, 0.5, 1.0, 0.5, 1.0]);
        check(cosine_restarts(1.0, 0.0, 1, 3), &[1.0, 1.0, 0.75, 0.25, 1.0]);
        check(step_decay(8.0, 0.5, 2), &[8.0, 8.0, 4.0, 4.0, 2.0]);
        check(piecewise([(1, 2.0), (3, 4.0), (4, 0.0)]), &[2.0, 2.0, 3.0, 4.0, 0.0, 0.0]);
        check(one_cycle(25.0, 4), &[1.0, 25.0, 12.50005, 0.0001, 0.0001]);
        check(4.0.warm_up(4), &[1.0, 2.0, 3.0, 4.0, 4.0]);
        check(1.0.then(2, from_fn(|step| step as f64)), &[1.0, 1.0, 0.0, 1.0, 2.0]);
        check(stepped(1.0, |value| std::mem::replace(value, *value * 2.0)), &[1.0, 2.0, 4.0, 8.0]);
    }

    #[test]
    fn a_schedule_that_makes_no_sense_is_an_error() {
        assert!(linear(1.0, 0.0, 0).at(0).is_err());
        assert!(cosine_restarts(1.0, 0.0, 5, 0).at(0).is_err());
        assert!(step_decay(1.0, 0.5, 0).at(0).is_err());
        assert!(piecewise([(3, 1.0), (3, 2.0)]).at(0).is_err());
        assert!(piecewise([]).at(0).is_err());
        assert!(one_cycle(1.0, 2).at(0).is_err());
    }
}
