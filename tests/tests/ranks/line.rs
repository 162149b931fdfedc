//! The job that most scenarios run: fitting a line to points.

use firebox::dist::Communicator;
use firebox::handlers::trainer;
use firebox::{Engine, Host, HostTensor, Learner, Loader, Result};
use firebox_core::testing::LineModel;

pub(crate) type Point = (f64, f64);
pub(crate) type Batch = Vec<Point>;
pub(crate) type Trainer<'e> = Engine<'e, Host, Learner<LineModel>, Batch, HostTensor>;

/// Points with the `x` 0, 1/32, 2/32 and so on. No line goes through them, so each one matters.
pub(crate) fn points(count: usize) -> Vec<Point> {
    (0..count).map(|index| (index as f64 / 32.0, (index * index % 7) as f64)).collect()
}

pub(crate) fn loader(count: usize, batch_size: usize) -> Loader<Point, Batch> {
    Loader::new(points(count), batch_size).shuffle()
}

/// Each rank starts from another line, and rank 0 from that of a lone process.
pub(crate) fn learner(ours: &Communicator) -> Learner<LineModel> {
    Learner::new(LineModel::new(Host::new(), ours.rank() as f64, 0.5), 0.05)
}

pub(crate) fn fit<'e>(ours: &Communicator, learner: Learner<LineModel>) -> Result<Trainer<'e>> {
    let trainer = trainer(learner, |cx, batch: &Batch| {
        let loss = cx.user.module().loss(batch);
        Ok(cx.user.optimize(loss)?)
    })?;
    Ok(trainer.with_communicator(ours.clone()))
}

pub(crate) fn plain<'e>(ours: &Communicator) -> Result<Trainer<'e>> {
    fit(ours, learner(ours))
}

/// Two values that fix the trained line.
pub(crate) fn line(trainer: &Trainer<'_>) -> [f64; 2] {
    [0.0, 1.0].map(|x| trainer.user().module().forward(x))
}

/// Ranks add in another order than one process, so only the last bits may differ.
#[track_caller]
pub(crate) fn assert_close(ours: &[f64], alone: &[f64]) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-12;
    let are_close = ours.len() == alone.len() && ours.iter().zip(alone).all(is_close);
    assert!(are_close, "{ours:?} is not {alone:?}");
}

#[track_caller]
pub(crate) fn assert_same_on_all(ours: &Communicator, value: impl std::fmt::Debug) {
    let own = format!("{value:?}");
    for other in ours.all_gather("test", own.as_bytes()).unwrap() {
        assert_eq!(String::from_utf8_lossy(&other), own);
    }
}
