use std::fmt;

use firebox_checkpoint::Goal;
use firebox_core::{Error, Persist, Result, ensure, notice, persist_fields};
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::Trigger;

use crate::Apply;
use crate::abbreviate::Abbreviated;
use crate::metric_watch::MetricWatch;

/// Shrinks a scale, which starts at 1, each time a metric has stopped improving.
///
/// Give it `Learner::set_rate_factor` to scale the learning rate on top of its schedule, or a
/// closure to drive any other number. It watches the metric as [`EarlyStopping`] does.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::{ReduceOnPlateau, trainer};
/// use firebox_learner::Learner;
///
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.5);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     let loss = cx.user.module().loss(&[*point]);
///     cx.set_metric("loss", loss.value());
///     Ok(cx.user.optimize(loss)?)
/// })?;
/// let plateau = ReduceOnPlateau::minimize("loss", Learner::set_rate_factor);
/// trainer.attach(plateau.patience(2).factor(0.5))?;
/// trainer.run([(0.0, 0.0)], Limit::epochs(4))?;
/// assert_eq!(trainer.user().learning_rate(), Some(0.25));
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// [`EarlyStopping`]: crate::EarlyStopping
pub struct ReduceOnPlateau<U> {
    apply: Apply<U>,
    factor: f64,
    floor: f64,
    cooldown: u64,
    state: State,
}

#[derive(Debug)]
struct State {
    watch: MetricWatch,
    scale: f64,
    /// How many values of the cooldown are still to come.
    cooling: u64,
}

persist_fields!(State { watch, scale, cooling });

impl<U> ReduceOnPlateau<U> {
    /// For a metric that should fall. `apply` gets the scale at the start and at each change.
    pub fn minimize(metric: impl Into<String>, apply: impl FnMut(&mut U, f64) + 'static) -> Self {
        Self::new(metric.into(), Goal::Minimize, Box::new(apply))
    }

    /// For a metric that should rise. `apply` gets the scale at the start and at each change.
    pub fn maximize(metric: impl Into<String>, apply: impl FnMut(&mut U, f64) + 'static) -> Self {
        Self::new(metric.into(), Goal::Maximize, Box::new(apply))
    }

    fn new(metric: String, goal: Goal, apply: Apply<U>) -> Self {
        let state = State { watch: MetricWatch::new(metric, goal, 10), scale: 1.0, cooling: 0 };
        Self { apply, factor: 0.1, floor: 0.0, cooldown: 0, state }
    }

    /// Multiplies the scale by `factor` each time. The default is 0.1.
    #[must_use]
    pub fn factor(self, factor: f64) -> Self {
        Self { factor, ..self }
    }

    /// Never takes the scale below `floor`. The default is 0.
    #[must_use]
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    /// Shrinks at this many values in a row without an improvement. The default is 10.
    #[must_use]
    pub fn patience(mut self, values: u64) -> Self {
        self.state.watch.patience = values;
        self
    }

    /// Lets this many values pass after each change before patience counts again. The default is 0.
    #[must_use]
    pub fn cooldown(self, values: u64) -> Self {
        Self { cooldown: values, ..self }
    }

    /// Counts a value as an improvement only if it beats the best by more than `delta`.
    #[must_use]
    pub fn min_delta(mut self, delta: f64) -> Self {
        self.state.watch.min_delta = delta;
        self
    }

    /// Looks whenever `trigger` matches, and at no other time.
    #[must_use]
    pub fn on(mut self, trigger: impl Into<Trigger>) -> Self {
        self.state.watch.on = Some(trigger.into());
        self
    }

    /// The scale as it is now.
    pub fn scale(&self) -> f64 {
        self.state.scale
    }
}

impl<B, U, T, O> Attachment<B, U, T, O> for ReduceOnPlateau<U> {
    fn name(&self) -> String {
        format!("reduce on plateau {}", self.state.watch.metric)
    }

    fn trigger(&self) -> Trigger {
        self.state.watch.trigger()
    }

    fn stage(&self) -> Stage {
        Stage::Decide
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.state)
    }

    fn bind(&mut self, _: &B) -> Result<()> {
        let Self { factor, floor, .. } = *self;
        ensure!(factor > 0.0 && factor < 1.0, "the factor must be between 0 and 1, not {factor}");
        ensure!((0.0..=1.0).contains(&floor), "the floor must be from 0 to 1, not {floor}");
        self.state.watch.check()
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        let state = &mut self.state;
        state.watch.start(start);
        if start == Start::Fresh {
            (state.scale, state.cooling) = (1.0, 0);
        }
        (self.apply)(cx.user, state.scale);
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        self.state.watch.finish(cx, outcome.ok());
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let State { watch, scale, cooling } = &mut self.state;
        if !watch.look(cx)? {
            return Ok(());
        }
        if *cooling > 0 {
            (*cooling, watch.history.waited) = (*cooling - 1, 0);
        } else if watch.has_lost_patience() && *scale > self.floor {
            (*cooling, watch.history.waited) = (self.cooldown, 0);
            *scale = self.floor.max(*scale * self.factor);
            (self.apply)(cx.user, *scale);
            if cx.communicator().rank() == 0 {
                let metric = &watch.metric;
                notice!("`{metric}` is on a plateau, so the scale is now {}", Abbreviated(*scale));
            }
        }
        Ok(())
    }
}

impl<U> fmt::Debug for ReduceOnPlateau<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReduceOnPlateau").field("state", &self.state).finish_non_exhaustive()
    }
}
