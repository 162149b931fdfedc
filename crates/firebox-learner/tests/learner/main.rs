//! A learner on a line, whose gradients can be worked out by hand.

#![allow(clippy::unwrap_used, clippy::panic, reason = "these are tests")]

mod accumulation;
mod average;
mod clipping;
mod groups;
mod saving;
mod schedules;
mod skipping;

use firebox_core::testing::{Line, LineModel};
use firebox_core::{Host, Result};
use firebox_learner::{Learner, Schedule};

type Point = (f64, f64);

const POINTS: [Point; 5] = [(0.0, 1.0), (1.0, 3.5), (-1.0, -1.0), (0.5, 2.0), (2.0, 4.0)];

fn learner(rate: impl Schedule + 'static) -> Learner<LineModel> {
    Learner::new(LineModel::new(Host::new(), 0.0, 0.0), rate)
}

/// Optimizes on `batch`, weighted by its size, and returns the loss.
fn feed(learner: &mut Learner<LineModel>, batch: &[Point]) -> Result<f64> {
    learner.set_batch_weight(batch.len());
    learner.optimize(learner.module().loss(batch))?.to_scalar()
}

/// The slope and the intercept.
fn parameters(line: &Line) -> [f64; 2] {
    [line.forward(1.0) - line.forward(0.0), line.forward(0.0)]
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, ending: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.ends_with(ending), "{message}");
}
