mod curve;
mod plot;

use firebox_core::{Backend, Context, Model, Result, ensure};
use firebox_dist::Communicator;
use firebox_engine::{Cx, Data, Engine, IntoData, Limit};
use firebox_learner::internal::try_out;
use firebox_learner::{Learner, schedule};

pub use self::curve::RateCurve;

/// Tries ever higher learning rates on a learner, and then puts it back as it was.
///
/// It runs an engine of its own, so no handler, log or checkpoint of a trainer sees the trial.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_handlers::RateFinder;
/// use firebox_learner::Learner;
///
/// let mut learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
/// let data = [[(0.0, 1.0), (1.0, 3.0)]];
/// let curve = RateFinder::new().run(&mut learner, data, |line, batch| line.loss(batch))?;
/// assert!(curve.suggestion().is_some_and(|rate| rate > 1e-3 && rate < 1.0));
/// assert_eq!(learner.updates(), 0);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RateFinder {
    from: f64,
    to: f64,
    updates: u64,
    seed: u64,
    communicator: Option<Communicator>,
}

impl RateFinder {
    /// Tries 100 rates from `1e-7` to 10.
    pub fn new() -> Self {
        Self { from: 1e-7, to: 10.0, updates: 100, seed: 0, communicator: None }
    }

    /// Tries rates from `from` to `to`, each a fixed multiple of the one before.
    #[must_use]
    pub fn range(self, from: f64, to: f64) -> Self {
        Self { from, to, ..self }
    }

    /// Tries this many rates, each for one update.
    #[must_use]
    pub fn updates(self, updates: u64) -> Self {
        Self { updates, ..self }
    }

    /// Sets the seed of the data's order and of all randomness in the trial. It is 0 by default.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs the trial on several ranks together. They all get the same curve.
    #[must_use]
    pub fn with_communicator(self, communicator: Communicator) -> Self {
        Self { communicator: Some(communicator), ..self }
    }

    /// Trains on `data`, again and again if need be, until the last rate or until the loss diverges.
    ///
    /// The weights, the optimizer's state and the schedule are restored even after an error. That
    /// takes a copy of them in main memory.
    pub fn run<'e, M: Model, T, Kind>(
        &self,
        learner: &'e mut Learner<M>,
        data: impl IntoData<'e, T, Kind>,
        loss: impl FnMut(&M::Module, &T) -> M::Loss + 'e,
    ) -> Result<RateCurve> {
        let Self { from, to, updates, .. } = *self;
        ensure!(
            0.0 < from && from < to && (to / from).is_finite(),
            "the rates to try must be above 0 and rise, not go from {from} to {to}"
        );
        ensure!(updates >= 2, "a trial of rates needs 2 updates or more, not {updates}");

        let first = learner.updates();
        let rates = schedule::from_fn(move |update| {
            from * (to / from).powf(update.saturating_sub(first) as f64 / (updates - 1) as f64)
        });
        let curve =
            try_out(learner, rates, |learner| self.try_rates(learner, data.into_data(), loss));
        let curve = curve.context(|| "the trial of rates failed");
        // The engine tells the other ranks only of what goes wrong in its run.
        if let (Err(error), Some(communicator)) = (&curve, &self.communicator) {
            communicator.fail(&error.to_string());
        }
        curve
    }

    fn try_rates<'e, M: Model, T>(
        &self,
        learner: &'e mut Learner<M>,
        data: Data<'e, T>,
        mut loss: impl FnMut(&M::Module, &T) -> M::Loss + 'e,
    ) -> Result<RateCurve> {
        let (backend, updates) = (learner.model().backend().clone(), self.updates);
        let trial = Trial { learner, curve: RateCurve::default(), group: [0.0; 2] };
        let engine = Engine::new(backend, trial, move |cx, batch| {
            let loss = loss(cx.user.learner.module(), batch);
            Trial::step(cx, loss)?;
            if cx.user.curve.points().len() as u64 >= updates || cx.user.curve.has_diverged() {
                cx.terminate();
            }
            Ok(())
        });
        let mut engine = engine.with_seed(self.seed);
        if let Some(communicator) = &self.communicator {
            engine.user_mut().learner.join(communicator.clone())?;
            engine = engine.with_communicator(communicator.clone());
        }
        engine.run(data, Limit::iterations(u64::MAX))?;
        Ok(engine.into_user().curve)
    }
}

impl Default for RateFinder {
    fn default() -> Self {
        Self::new()
    }
}

struct Trial<'e, M: Model> {
    learner: &'e mut Learner<M>,
    curve: RateCurve,
    /// The weighted sum of the losses since the latest update, and the sum of their weights.
    group: [f64; 2],
}

impl<M: Model> Trial<'_, M> {
    fn step<T>(cx: &mut Cx<'_, M::Backend, Self, T, ()>, loss: M::Loss) -> Result<()> {
        let (weight, updates) = (cx.batch_size().unwrap_or(1), cx.user.learner.updates());
        cx.user.learner.set_batch_weight(weight);
        let loss = cx.user.learner.optimize(loss)?;
        if weight > 0 {
            cx.user.group[0] += cx.backend().read(&loss)?.to_scalar()? * weight as f64;
            cx.user.group[1] += weight as f64;
        }
        let learner = &cx.user.learner;
        if let Some(rate) = learner.learning_rate().filter(|_| learner.updates() > updates) {
            let mut group = std::mem::take(&mut cx.user.group);
            cx.communicator().all_reduce_sum("loss of a trial rate", &mut group)?;
            cx.user.curve.push(rate, group[0] / group[1]);
        }
        Ok(())
    }
}
