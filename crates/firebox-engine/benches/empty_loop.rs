//! What the loop itself costs: an empty step, and ten handlers filtered to every 100 iterations.
//! Prints the seconds per iteration of the median round.

use std::hint::black_box;
use std::time::Instant;

use firebox_core::{Host, Result};
use firebox_engine::{Engine, Limit};
use firebox_events::ITERATION_COMPLETED;

const HANDLERS: u32 = 10;
const EVERY: u32 = 100;
const ITERATIONS: u32 = 10_000;
/// Many short rounds, so that most are never preempted on a busy machine.
const ROUNDS: usize = 201;

fn main() -> Result<()> {
    let mut seconds = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    println!("{:e}", seconds[ROUNDS / 2] / f64::from(ITERATIONS));
    Ok(())
}

fn round() -> Result<f64> {
    let mut engine = Engine::new(Host::new(), 0, |_, batch: &u32| Ok(black_box(*batch)));
    for _ in 0..HANDLERS {
        engine.on(ITERATION_COMPLETED.every(black_box(EVERY).into()), |cx| {
            *cx.user += 1;
            Ok(())
        })?;
    }
    let start = Instant::now();
    engine.run(0..black_box(ITERATIONS), Limit::epochs(1))?;
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(*engine.user(), ITERATIONS / EVERY * HANDLERS);
    Ok(seconds)
}
