//! The smallest run that can be saved, for tests of the attachment alone.

use firebox::handlers::Checkpoint;
use firebox::{Engine, Handle, Host, bail};

pub(crate) type Counter = Engine<'static, Host, u64, u64, ()>;

/// Adds its batches up.
pub(crate) fn counter(checkpoint: Checkpoint) -> (Counter, Handle<Checkpoint>) {
    let mut engine = Engine::new(Host::new(), 0, |cx, batch: &u64| {
        *cx.user += batch;
        Ok(())
    });
    let handle = engine.attach(checkpoint).unwrap();
    (engine, handle)
}

/// A [`counter`] that fails before the step of `iteration`.
pub(crate) fn failing_counter(checkpoint: Checkpoint, iteration: u64) -> Counter {
    let (mut engine, _) = counter(checkpoint);
    let trigger = firebox::events::ITERATION_STARTED.once(iteration);
    engine.on(trigger, |_| bail!("the power is out")).unwrap();
    engine
}
