//! What the tests of several handlers need.

use std::cell::RefCell;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use firebox_core::testing::LineModel;
use firebox_core::{Backend, Host, HostTensor, Persist, Record, Result};
use firebox_engine::{Attachment, Cx, Engine, Limit, Restored, Snapshot};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};
use firebox_handlers::{Validate, trainer};
use firebox_learner::{Learner, Schedule};

/// Keeps a snapshot in memory whenever its trigger matches.
pub(crate) struct Shelf {
    trigger: Trigger,
    resume_from: Option<Record>,
    /// Each with its iteration.
    pub(crate) kept: Vec<(u64, Record)>,
}

impl Shelf {
    pub(crate) fn on(trigger: impl Into<Trigger>) -> Self {
        Self { trigger: trigger.into(), resume_from: None, kept: Vec::new() }
    }

    pub(crate) fn holding(record: Record) -> Self {
        Self { resume_from: Some(record), ..Self::on(Trigger::never()) }
    }
}

impl<B, U: Persist, T, O> Attachment<B, U, T, O> for Shelf {
    fn name(&self) -> String {
        "shelf".into()
    }

    fn trigger(&self) -> Trigger {
        self.trigger.clone()
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        cx.request_snapshot();
        Ok(())
    }

    fn restore(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<Option<Restored>> {
        let Some(record) = self.resume_from.take() else { return Ok(None) };
        record.load_part("user", cx.user)?;
        Ok(Some(Restored::Own(record)))
    }

    fn keep(&mut self, cx: &mut Cx<'_, B, U, T, O>, snapshot: &Snapshot) -> Result<()> {
        self.kept.push((cx.iteration(), snapshot.record().clone().with_part("user", cx.user)?));
        Ok(())
    }
}

/// A run that goes on from any iteration or epoch must end like an unbroken one: with the same
/// outcome, counters, metrics and user's state, and the same result of `observe`. `build` returns
/// the engine and whatever `observe` needs.
#[track_caller]
pub(crate) fn check_resume<B: Backend, U: Persist, T: Clone, O, H, R: PartialEq + Debug>(
    build: impl Fn() -> Result<(Engine<'static, B, U, T, O>, H)>,
    data: &'static [T],
    limit: Limit,
    observe: impl Fn(&Engine<'static, B, U, T, O>, H) -> R,
) {
    let run = |shelf: Shelf| {
        let (mut engine, handle) = build().unwrap();
        let shelf = engine.attach(shelf).unwrap();
        let outcome = engine.run(data.to_vec(), limit).unwrap();
        let state = engine.state();
        let metrics = state.metrics().iter().map(|(name, r)| format!("{name} {:?}", r.value));
        let ending = (outcome, state.epoch(), state.iteration(), Vec::from_iter(metrics));
        let ending = (ending, engine.user().save().unwrap(), observe(&engine, handle));
        (ending, engine.detach(shelf).unwrap().kept)
    };
    let (unbroken, snapshots) = run(Shelf::on(ITERATION_COMPLETED | EPOCH_COMPLETED));
    assert!(snapshots.len() > 2);
    for (iteration, snapshot) in snapshots {
        assert_eq!(run(Shelf::holding(snapshot)).0, unbroken, "from iteration {iteration}");
    }
}

/// Like a GPU, it is no CPU. It counts the round trips that read from it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Remote {
    reads: Arc<AtomicUsize>,
}

impl Remote {
    pub(crate) fn reads(&self) -> usize {
        self.reads.load(Ordering::Relaxed)
    }
}

impl Backend for Remote {
    type Tensor = HostTensor;

    fn name(&self) -> String {
        "remote".into()
    }

    fn seed(&self, _: u64) {}

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn upload(&self, tensor: &HostTensor) -> Result<HostTensor> {
        Ok(tensor.clone())
    }

    fn read_many(&self, tensors: &[HostTensor]) -> Result<Vec<HostTensor>> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        Ok(tensors.to_vec())
    }

    fn count_non_finite(&self, x: &HostTensor) -> Result<HostTensor> {
        Host::new().count_non_finite(x)
    }
}

/// An engine whose state counts its steps.
pub(crate) fn counter() -> Engine<'static, Host, u64, u8, ()> {
    Engine::new(Host::new(), 0, |cx, _| {
        *cx.user += 1;
        Ok(())
    })
}

/// Validates a [`counter`], and publishes `val/score` as a function of its count.
pub(crate) fn scoring(score: impl Fn(u64) -> f64 + 'static) -> Validate<Host, u64, u64, u8, ()> {
    let evaluator = Engine::new(Host::new(), 0, move |cx, _| {
        cx.set_metric("score", score(*cx.user));
        Ok(())
    });
    Validate::new(evaluator, [0], |count: &u64| *count)
}

pub(crate) type Point = (f64, f64);

pub(crate) const POINTS: [Point; 5] =
    [(0.0, 1.0), (1.0, 3.5), (-1.0, -1.0), (0.5, 2.0), (2.0, 4.0)];

pub(crate) fn line_learner(rate: impl Schedule + 'static) -> Learner<LineModel> {
    Learner::new(LineModel::new(Host::new(), 0.0, 0.0), rate)
}

/// Fits a line, one point in each step. The output is the loss.
pub(crate) fn line_trainer(
    learner: Learner<LineModel>,
) -> Result<Engine<'static, Host, Learner<LineModel>, Point, HostTensor>> {
    trainer(learner, |cx, point| {
        let loss = cx.user.module().loss(&[*point]);
        Ok(cx.user.optimize(loss)?)
    })
}

/// The first snapshot that `engine` takes when `trigger` matches.
pub(crate) fn snapshot_of<B: Backend, U: Persist, T: Clone + 'static, O>(
    mut engine: Engine<'static, B, U, T, O>,
    data: Vec<T>,
    limit: Limit,
    trigger: Trigger,
) -> Result<Record> {
    let shelf = engine.attach(Shelf::on(trigger))?;
    engine.run(data, limit)?;
    Ok(engine.detach(shelf).unwrap().kept.remove(0).1)
}

/// Text that a test can read while a handler still writes to it.
#[derive(Clone, Default)]
pub(crate) struct Paper(Rc<RefCell<Vec<u8>>>);

impl Paper {
    pub(crate) fn lines(&self) -> Vec<String> {
        String::from_utf8_lossy(&self.0.borrow()).lines().map(Into::into).collect()
    }
}

impl std::io::Write for Paper {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, ending: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.ends_with(ending), "{message}");
}
