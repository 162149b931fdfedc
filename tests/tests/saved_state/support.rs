use std::fmt::Display;
use std::path::Path;

use firebox::prelude::*;
use firebox::{Backend, Host, Result};

/// Notes its batches, and is saved after each.
pub(crate) type Diary = Engine<'static, Host, Plain<Vec<u64>>, u64, ()>;

pub(crate) fn diary(run: &Path) -> Diary {
    let engine = Engine::new(Host::new(), Plain(Vec::new()), |cx, &batch| {
        cx.user.push(batch);
        Ok(())
    });
    engine.with(Checkpoint::in_dir(run).every(1)).unwrap()
}

/// Makes the run fail as the `iteration` is about to be trained.
pub(crate) fn failing_at<B: Backend, U, T, O>(
    iteration: u64,
    mut engine: Engine<'static, B, U, T, O>,
) -> Engine<'static, B, U, T, O> {
    engine.on(ITERATION_STARTED.once(iteration), |_| Err("the power is out".into())).unwrap();
    engine
}

#[track_caller]
pub(crate) fn assert_fails<V>(result: Result<V>, expected: &str) {
    let Err(error) = result else { panic!("expected an error with {expected:?}") };
    assert_has(error, expected);
}

#[track_caller]
pub(crate) fn assert_has(text: impl Display, expected: &str) {
    assert!(text.to_string().contains(expected), "{expected:?} is not in: {text}");
}
