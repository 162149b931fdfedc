//! Taking turns with another process, as `xtask/src/bench/turns.rs` directs.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// Global, because burn-train passes nothing but the model and the batch to a step.
static TURN: Mutex<Option<Turn>> = Mutex::new(None);

struct Turn {
    steps: u32,
    done: u32,
    started: Instant,
}

/// From now on, the process rests after so many steps.
pub(crate) fn take_every(steps: u32) {
    let mut turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    *turn = Some(Turn { steps, done: 0, started: Instant::now() });
}

/// If a turn is over, reports its seconds a step and waits for the next.
pub(crate) fn begin_step() {
    let mut turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(turn) = &mut *turn else { return };
    if turn.done == turn.steps {
        eprintln!("{:e}", turn.started.elapsed().as_secs_f64() / f64::from(turn.steps));
        std::io::stdin().lines().next();
        (turn.done, turn.started) = (0, Instant::now());
    }
    turn.done += 1;
}
