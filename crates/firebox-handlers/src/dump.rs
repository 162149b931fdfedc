use std::fmt;

use firebox_core::internal::probe::is_replay;
use firebox_core::{Backend, Error, Model, Persist, Result};
use firebox_dump::Dumper;
use firebox_engine::internal::{run_identity, trains_nothing};
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, ITERATION_COMPLETED, ITERATION_STARTED, TERMINATE, TERMINATE_EPOCH,
    Trigger,
};
use firebox_learner::Learner;
use firebox_learner::internal::dump_prefix;

use crate::Locate;

/// Steps a [`Dumper`] with the engine, and dumps the weights and gradients of learners.
///
/// Iteration 1 is step 0, and a step lasts until the next iteration starts. A run that resumes from
/// a checkpoint leaves the same dumps as one that was never stopped. The dumper goes by the
/// engine's rank.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_dump::{DumpConfig, Dumper, Side};
/// use firebox_engine::Limit;
/// use firebox_handlers::{Dump, trainer};
/// use firebox_learner::Learner;
///
/// # let dir = tempfile::tempdir()?;
/// let dumper = Dumper::new(Host::new(), DumpConfig::in_dir(dir.path()).filter("slope|loss"))?;
/// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1);
/// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
///     let loss = cx.user.optimize(cx.user.module().loss(&[*point]))?;
///     Ok(dumper.dump("loss", loss)?)
/// })?;
/// trainer.attach(Dump::new(dumper.clone()).learner(|learner| learner))?;
/// trainer.run([(1.0, 3.0)], Limit::epochs(1))?;
/// assert!(Side::open(&dir)?.names().eq(["param__slope", "loss", "grad__param__slope"]));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[must_use]
pub struct Dump<B, U> {
    dumper: Dumper<B>,
    learners: Vec<Box<dyn AnyLearner<B, U>>>,
}

impl<B: Backend, U: 'static> Dump<B, U> {
    /// Steps `dumper` and all its clones.
    pub fn new(dumper: Dumper<B>) -> Self {
        Self { dumper, learners: Vec::new() }
    }

    /// Also dumps the learner that `locate` finds in the user's state: its weights before each
    /// step as `param__<path>`, and the [gradients](Learner::gradients) of each update as
    /// `grad__param__<path>`.
    pub fn learner<M>(self, locate: fn(&mut U) -> &mut Learner<M>) -> Self
    where
        M: Model<Backend = B> + 'static,
    {
        self.named_learner("", locate)
    }

    /// Like [`learner`](Self::learner) for one of several, whose paths begin with `<name>.`.
    pub fn named_learner<M>(mut self, name: &str, locate: fn(&mut U) -> &mut Learner<M>) -> Self
    where
        M: Model<Backend = B> + 'static,
    {
        if self.dumper.dir().is_some() || is_replay() {
            let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
            self.learners.push(Box::new(Watched { prefix, locate, dumped_updates: 0 }));
        }
        self
    }
}

impl<B: Backend, U> Dump<B, U> {
    /// Tells the dumper which rank and run it serves.
    fn join<T, O>(&self, cx: &Cx<'_, B, U, T, O>) {
        let (rank, ranks) = (cx.communicator().rank(), cx.communicator().size());
        firebox_dump::internal::attach(&self.dumper, rank, ranks, run_identity(cx));
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for Dump<B, U> {
    fn name(&self) -> String {
        "dump".into()
    }

    fn trigger(&self) -> Trigger {
        // The last four apply a partial group of gradients.
        ITERATION_STARTED
            | ITERATION_COMPLETED
            | TERMINATE_EPOCH
            | EPOCH_COMPLETED
            | TERMINATE
            | COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Update
    }

    fn resume(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.join(cx);
        Ok(())
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        self.join(cx);
        self.dumper.set_step(cx.iteration().saturating_sub(1));
        if !trains_nothing(cx) {
            self.dumper.prepare()?;
        }
        self.learners.iter_mut().for_each(|learner| learner.watch(cx.user, true));
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        // A replay dumps the learners itself, under the names that `watch` has given them.
        if is_replay() {
            return Ok(());
        }
        let Self { dumper, learners } = self;
        learners.iter_mut().try_for_each(|learner| learner.dump_new_gradients(cx.user, dumper))?;
        if cx.event() == Some(ITERATION_STARTED) {
            dumper.set_step(cx.iteration().saturating_sub(1));
            learners.iter().try_for_each(|learner| learner.dump_weights(cx.user, dumper))?;
        }
        Ok(())
    }

    fn finish(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        self.learners.iter_mut().for_each(|learner| learner.watch(cx.user, false));
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.dumper)
    }
}

impl<B: Backend, U> fmt::Debug for Dump<B, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dump").field("dir", &self.dumper.dir()).finish_non_exhaustive()
    }
}

/// A learner in the user's state, whatever its model.
trait AnyLearner<B, U> {
    fn watch(&mut self, user: &mut U, watch: bool);
    fn dump_weights(&self, user: &mut U, dumper: &Dumper<B>) -> Result<()>;
    fn dump_new_gradients(&mut self, user: &mut U, dumper: &Dumper<B>) -> Result<()>;
}

struct Watched<U, M: Model> {
    prefix: String,
    locate: Locate<U, M>,
    dumped_updates: u64,
}

impl<U, M: Model> AnyLearner<M::Backend, U> for Watched<U, M> {
    fn watch(&mut self, user: &mut U, watch: bool) {
        let learner = (self.locate)(user);
        learner.watch_gradients(watch);
        *dump_prefix(learner) = Some(self.prefix.clone());
        self.dumped_updates = learner.updates();
    }

    fn dump_weights(&self, user: &mut U, dumper: &Dumper<M::Backend>) -> Result<()> {
        dumper.dump_weights(&self.prefix, (self.locate)(user).model())
    }

    fn dump_new_gradients(&mut self, user: &mut U, dumper: &Dumper<M::Backend>) -> Result<()> {
        let learner = (self.locate)(user);
        let dumped = std::mem::replace(&mut self.dumped_updates, learner.updates());
        let new = learner.gradients().filter(|_| dumped != learner.updates());
        new.map_or(Ok(()), |gradients| dumper.dump_gradients(&self.prefix, gradients))
    }
}
