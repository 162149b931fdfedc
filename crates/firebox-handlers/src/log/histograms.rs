use std::fmt;

use firebox_core::{Backend, Error, Model, Persist, Result};
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::Trigger;
use firebox_learner::Learner;
use firebox_loggers::{Histogram, Loggers};

use super::named_learner::NamedLearner;
use super::update_sampler::UpdateSampler;

/// Logs the histograms `weights/<path>` and `gradients/<path>` of each trainable parameter.
///
/// It looks at the same updates as [`NormMonitor`](super::NormMonitor), and reads their tensors
/// whole. Give it the collection of a [`Log`](super::Log), which rewinds and finalizes it.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::{HistogramMonitor, Log, trainer};
/// use firebox_learner::Learner;
/// use firebox_loggers::{Loggers, MemoryLogger};
///
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     let loss = cx.user.module().loss(&[*point]);
///     Ok(cx.user.optimize(loss)?)
/// })?;
/// let loggers = Loggers::from(MemoryLogger::new());
/// trainer.attach(Log::to(&loggers))?;
/// trainer.attach(HistogramMonitor::new(&loggers).every(2))?;
/// trainer.run([(0.0, 1.0), (1.0, 3.0)], Limit::epochs(3))?;
///
/// let slopes = loggers[0].with(|memory: &mut MemoryLogger| memory.histograms("weights/slope"))?;
/// assert_eq!(slopes.len(), 3);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct HistogramMonitor<U, M: Model> {
    sampler: UpdateSampler<U, M>,
    loggers: Loggers,
}

impl<M: Model> HistogramMonitor<Learner<M>, M> {
    /// For an engine whose state is a learner.
    pub fn new(loggers: &Loggers) -> Self {
        Self::of("", |learner| learner, loggers)
    }
}

impl<U, M: Model> HistogramMonitor<U, M> {
    /// For the learner that `locate` finds in the user's state. The keys begin with `<name>/`.
    pub fn of(name: &str, locate: fn(&mut U) -> &mut Learner<M>, loggers: &Loggers) -> Self {
        Self {
            sampler: UpdateSampler::new(NamedLearner::new(name, locate)),
            loggers: loggers.clone(),
        }
    }

    /// Looks once in `iterations` iterations, and not once in 100.
    #[must_use]
    pub fn every(mut self, iterations: u64) -> Self {
        self.sampler.interval = iterations;
        self
    }
}

impl<B, U, M: Model, T, O> Attachment<B, U, T, O> for HistogramMonitor<U, M> {
    fn name(&self) -> String {
        format!("monitor {}", self.sampler.learner.key("histograms"))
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
        let Some(update) = self.sampler.poll(cx)?.filter(|_| cx.communicator().rank() == 0) else {
            return Ok(());
        };
        let step = cx.iteration();
        let backend = (self.sampler.learner.locate)(cx.user).model().backend();
        for (kind, tensors) in update {
            for (path, tensor) in backend.read_named(tensors)? {
                let key = self.sampler.learner.key(&format!("{kind}/{path}"));
                self.loggers.log_histogram(step, &key, Histogram::new(&tensor.to_f64s()))?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        self.sampler.finish(cx.user);
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.sampler.awaited_after)
    }
}

impl<U, M: Model> fmt::Debug for HistogramMonitor<U, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HistogramMonitor").field(&self.sampler.learner).finish()
    }
}
