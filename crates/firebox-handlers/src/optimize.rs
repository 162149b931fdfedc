use std::fmt;

use firebox_core::internal::probe;
use firebox_core::{Backend, BoxError, Error, Model, Result, warning};
use firebox_engine::internal::{discard_batch, offer_to_count_updates, report_updates};
use firebox_engine::{Attachment, Cx, Engine, Outcome, Stage, Start};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED, ITERATION_STARTED, TERMINATE, TERMINATE_EPOCH,
    Trigger,
};
use firebox_learner::Learner;
use firebox_learner::internal::{
    discards_batch, dump_prefix, share_buffers, show_open_group, show_weights,
};

use crate::ending::ends_training;
use crate::replay::{GRADIENTS_WANTED, UPDATE_WANTED};
use crate::stop_on_nan::{NonFinite, WEIGHTS_QUESTIONED};
use crate::{Locate, VALIDATION_STARTED};

/// An engine that trains `learner` with `step`, with [`Optimize`] attached.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::Limit;
/// use firebox_handlers::trainer;
/// use firebox_learner::Learner;
///
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1).accumulate(2);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     let loss = cx.user.module().loss(&[*point]);
///     Ok(cx.user.optimize(loss)?)
/// })?;
/// trainer.run([(0.0, 1.0), (1.0, 3.0), (2.0, 5.0)], Limit::epochs(1))?;
/// assert_eq!(trainer.user().updates(), 2);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub fn trainer<'e, M: Model + 'static, T, O>(
    learner: Learner<M>,
    step: impl FnMut(&mut Cx<'_, M::Backend, Learner<M>, T, O>, &T) -> Result<O, BoxError> + 'e,
) -> Result<Engine<'e, M::Backend, Learner<M>, T, O>> {
    Engine::new(learner.model().backend().clone(), learner, step)
        .with(Optimize::new("learner", |l| l))
}

/// Ties a [`Learner`] to its engine. [`trainer`] attaches one; attach one for each learner of a
/// state that has several.
///
/// It weights each batch by its size, applies the gradients that are left at the end of an epoch or
/// the run, and tells the engine of each update. With several ranks it starts them from rank 0's
/// weights, and gives them rank 0's buffers before each validation and at each of those ends.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Optimize;
/// use firebox_learner::Learner;
///
/// struct Agent { critic: Learner<LineModel> }
///
/// let critic = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1).accumulate(8);
/// let mut engine = Engine::new(Host::new(), Agent { critic }, |cx, point: &(f64, f64)| {
///     let loss = cx.user.critic.module().loss(&[*point]);
///     Ok(cx.user.critic.optimize(loss)?)
/// });
/// engine.attach(Optimize::new("critic", |agent: &mut Agent| &mut agent.critic))?;
/// engine.run([(0.0, 1.0), (1.0, 3.0)], Limit::epochs(1))?;
/// assert_eq!(engine.user().critic.updates(), 1);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Optimize<U, M: Model> {
    name: String,
    locate: Locate<U, M>,
    /// The learner's updates that the engine knows of, if it counts this learner's.
    reported: Option<u64>,
}

impl<U, M: Model> Optimize<U, M> {
    /// For the learner that `locate` finds in the user's state.
    pub fn new(name: &str, locate: fn(&mut U) -> &mut Learner<M>) -> Self {
        Self { name: name.into(), locate, reported: None }
    }

    fn report_updates<B, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) {
        if let Some(reported) = &mut self.reported {
            let made = (self.locate)(cx.user).updates();
            report_updates(cx, made.saturating_sub(std::mem::replace(reported, made)));
        }
    }
}

impl<B: Backend, U, M: Model, T, O> Attachment<B, U, T, O> for Optimize<U, M> {
    fn name(&self) -> String {
        format!("optimize {}", self.name)
    }

    fn trigger(&self) -> Trigger {
        ITERATION_STARTED
            | ITERATION_COMPLETED
            | VALIDATION_STARTED
            | TERMINATE_EPOCH
            | EPOCH_COMPLETED
            | TERMINATE
            | COMPLETED
            | WEIGHTS_QUESTIONED
            | UPDATE_WANTED
            | GRADIENTS_WANTED
    }

    fn stage(&self) -> Stage {
        Stage::Optimize
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        let (communicator, made) = (cx.communicator().clone(), (self.locate)(cx.user).updates());
        self.reported = offer_to_count_updates(cx, made).then_some(made);
        probe::with(|probe| probe.learners += 1);
        (self.locate)(cx.user).join(communicator)
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let (event, iteration, batch_size) = (cx.event(), cx.iteration(), cx.batch_size());
        let learner = (self.locate)(cx.user);
        if event == Some(ITERATION_STARTED) {
            learner.set_batch_weight(batch_size.unwrap_or(1));
            if probe::with(|probe| probe.trace.is_some() && probe.learners > 1) == Some(true) {
                dump_prefix(learner).get_or_insert_with(|| format!("{}.", self.name));
            }
            show_weights(learner);
            return Ok(());
        }
        if event == Some(GRADIENTS_WANTED) {
            show_open_group(learner);
            return Ok(());
        }
        if event == Some(ITERATION_COMPLETED) {
            if discards_batch(learner) {
                discard_batch(cx);
            }
            self.report_updates(cx);
            return Ok(());
        }
        if event == Some(WEIGHTS_QUESTIONED) {
            let found =
                learner.find_non_finite()?.map(|path| NonFinite::in_parameter(path, iteration));
            return found.map_or(Ok(()), |found| Err(Error::new(found)));
        }
        // A validation between two updates must not change the training.
        if event != Some(VALIDATION_STARTED) {
            learner.flush()?;
            self.report_updates(cx);
        }
        share_buffers((self.locate)(cx.user))
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        if ends_training(cx, outcome) && (self.locate)(cx.user).updates() == 0 {
            warning!(
                "`optimize {}` saw the run end without one update: does the step call the learner's \
                 `optimize`, and has any batch a weight?",
                self.name
            );
        }
        Ok(())
    }
}

impl<U, M: Model> fmt::Debug for Optimize<U, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Optimize").field(&self.name).finish()
    }
}
