use std::{fmt, slice};

use firebox_core::{Backend, Error, Model, Persist, Result};
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::Trigger;
use firebox_learner::Learner;

use super::named_learner::NamedLearner;
use super::triggers::ROW_WANTED;
use super::update_sampler::UpdateSampler;

/// Publishes the Euclidean norms `norm/weights` and `norm/gradients`, and has [`Log`](super::Log)
/// log them at that step.
///
/// It looks at the first update from every 100th iteration on: the trainable parameters after it,
/// and its gradients after accumulation and averaging but before clipping. The sums are made on
/// the device.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::{NormMonitor, trainer};
/// use firebox_learner::Learner;
///
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     let loss = cx.user.module().loss(&[*point]);
///     Ok(cx.user.optimize(loss)?)
/// })?;
/// trainer.attach(NormMonitor::new().every(1).per_parameter())?;
/// trainer.run([(0.75, 2.0)], Limit::epochs(1))?;
/// assert_eq!(trainer.state().metrics().scalar("norm/gradients"), Some(5.0));
/// assert_eq!(trainer.state().metrics().scalar("norm/gradients/slope"), Some(3.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct NormMonitor<U, M: Model> {
    sampler: UpdateSampler<U, M>,
    is_per_parameter: bool,
}

impl<M: Model> NormMonitor<Learner<M>, M> {
    /// For an engine whose state is a learner.
    pub fn new() -> Self {
        Self::of("", |learner| learner)
    }
}

impl<M: Model> Default for NormMonitor<Learner<M>, M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<U, M: Model> NormMonitor<U, M> {
    /// For the learner that `locate` finds in the user's state. The metrics begin with `<name>/`.
    pub fn of(name: &str, locate: fn(&mut U) -> &mut Learner<M>) -> Self {
        Self {
            sampler: UpdateSampler::new(NamedLearner::new(name, locate)),
            is_per_parameter: false,
        }
    }

    /// Looks once in `iterations` iterations.
    #[must_use]
    pub fn every(mut self, iterations: u64) -> Self {
        self.sampler.interval = iterations;
        self
    }

    /// Also publishes `norm/weights/<path>` and `norm/gradients/<path>` for each parameter.
    #[must_use]
    pub fn per_parameter(self) -> Self {
        Self { is_per_parameter: true, ..self }
    }
}

impl<B, U, M: Model, T, O> Attachment<B, U, T, O> for NormMonitor<U, M> {
    fn name(&self) -> String {
        format!("monitor {}", self.sampler.learner.key("norm"))
    }

    fn trigger(&self) -> Trigger {
        self.sampler.trigger()
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        self.sampler.start(cx.user, start);
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let Some(update) = self.sampler.poll(cx)? else { return Ok(()) };
        let backend = (self.sampler.learner.locate)(cx.user).model().backend();
        let tensors = update.iter().flat_map(|(_, tensors)| tensors.values());
        let squares = tensors.map(|tensor| backend.sum_squares(slice::from_ref(tensor)));
        let mut squares = backend.read_many(&squares.collect::<Result<Vec<_>>>()?)?.into_iter();
        for (kind, tensors) in &update {
            let (key, mut total) = (self.sampler.learner.key(&format!("norm/{kind}")), 0.0);
            for (path, square) in tensors.keys().zip(&mut squares) {
                let square = square.to_scalar()?;
                total += square;
                if self.is_per_parameter {
                    cx.set_metric(&format!("{key}/{path}"), square.sqrt());
                }
            }
            cx.set_metric(&key, total.sqrt());
        }
        cx.fire(ROW_WANTED)
    }

    fn finish(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        self.sampler.finish(cx.user);
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.sampler.awaited_after)
    }
}

impl<U, M: Model> fmt::Debug for NormMonitor<U, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NormMonitor").field(&self.sampler.learner).finish()
    }
}
