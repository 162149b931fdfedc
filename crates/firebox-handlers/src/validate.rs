use std::fmt;

use firebox_core::{Backend, BoxError, Error, Model, Persist, Record, Result, ensure, warning};
use firebox_engine::internal::{
    all_gather, announce_metrics, describe_batches, describe_items, evaluate_on, set_metrics_basis,
};
use firebox_engine::{Attachment, Cx, Data, Engine, IntoData, Limit, Outcome, Stage, Start};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, Event, ITERATION_COMPLETED, STARTED, Trigger, UPDATE_COMPLETED,
};
use firebox_learner::Learner;

use crate::ending::ends_training;

/// A validation is about to take its copy of the model.
pub const VALIDATION_STARTED: Event = Event::custom("validation_started");
/// A validation has published its metrics.
pub const VALIDATION_COMPLETED: Event = Event::custom("validation_completed");

type Derive<U, V> = Box<dyn FnMut(&U) -> Result<V, BoxError>>;

/// Runs an evaluator from a trainer, and publishes its metrics there as `val/<name>`.
///
/// Each time, the evaluator is reset and gets a fresh state `V` derived from the trainer's state
/// `U`. With several ranks each evaluates its share of the data. It does not change what the
/// training draws at random. If the trainer runs [without reseeding](Engine::without_reseeding), the
/// evaluator must too, or the training would draw the same numbers after each validation.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Validate;
///
/// let mut trainer = Engine::new(Host::new(), 0.0, |cx, x: &f64| Ok(*cx.user += x));
/// let evaluator = Engine::new(Host::new(), 0.0, |cx, goal: &f64| {
///     let gap = goal - *cx.user;
///     Ok(cx.set_metric("gap", gap))
/// });
/// trainer.attach(Validate::new(evaluator, [10.0], |total: &f64| *total))?;
/// trainer.run([1.0, 2.0], Limit::epochs(2))?;
/// assert_eq!(trainer.state().metrics().scalar("val/gap"), Some(4.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Validate<B, U, V, T: 'static, O> {
    evaluator: Engine<'static, B, V, T, O>,
    /// `None` once the evaluator's first run has taken it.
    data: Option<Data<'static, T>>,
    derive: Derive<U, V>,
    name: String,
    trigger: Trigger,
    validates_at_end: bool,
    limit: Limit,
    /// Describes the items that a validation sees. Scores are comparable only on the same basis.
    basis: String,
    history: History,
    is_restored: bool,
}

/// What a checkpoint keeps.
#[derive(Default)]
struct History {
    /// The metrics of the latest validation, once there has been one.
    published: Option<Vec<String>>,
    /// The basis on rank 0. Format 1 lacks it.
    basis: Option<String>,
    /// The iteration and the updates at the latest validation. Format 1 lacks it.
    point: Option<(u64, u64)>,
}

impl Persist for History {
    fn save(&self) -> Result<Record> {
        let record = Record::new().with("value", &self.published)?;
        record.with("basis", &self.basis)?.with("point", &self.point)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        *self = Self {
            published: record.get("value")?,
            basis: record.get("basis").unwrap_or(None),
            point: record.get("point").unwrap_or(None),
        };
        Ok(())
    }
}

impl<B: Backend, M: Model + 'static, T, O> Validate<B, Learner<M>, M::Eval, T, O> {
    /// Like [`new`](Self::new), for the [moving average](Learner::averaged) of a trainer whose state
    /// is a learner. If the learner keeps no average, the first validation fails.
    ///
    /// ```
    /// use firebox_core::{Host, Weights, testing::LineModel};
    /// use firebox_engine::{Engine, Limit};
    /// use firebox_handlers::{Validate, trainer};
    /// use firebox_learner::Learner;
    ///
    /// let learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1).average(0.9);
    /// let evaluator = Engine::new(Host::new(), learner.eval(), |cx, x: &f64| {
    ///     Ok(cx.set_metric("height", cx.user.module().forward(*x)))
    /// });
    /// let mut trainer = trainer(learner, |cx, point: &(f64, f64)| {
    ///     Ok(cx.user.optimize(cx.user.module().loss(&[*point]))?)
    /// })?;
    /// trainer.attach(Validate::averaged(evaluator, [1.0]).named("ema"))?;
    /// trainer.run([(0.0, 1.0), (1.0, 3.0)], Limit::epochs(2))?;
    /// let height = trainer.user().averaged()?.module().forward(1.0);
    /// assert_eq!(trainer.state().metrics().scalar("ema/height"), Some(height));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    pub fn averaged<Kind>(
        evaluator: Engine<'static, B, M::Eval, T, O>,
        data: impl IntoData<'static, T, Kind>,
    ) -> Self {
        Self::try_new(evaluator, data, |learner| Ok(learner.averaged()?))
    }
}

impl<B: Backend, U, V, T, O> Validate<B, U, V, T, O> {
    /// Validates on `data` after each epoch. The data must be able to start again.
    pub fn new<Kind>(
        evaluator: Engine<'static, B, V, T, O>,
        data: impl IntoData<'static, T, Kind>,
        mut derive: impl FnMut(&U) -> V + 'static,
    ) -> Self {
        Self::try_new(evaluator, data, move |user| Ok(derive(user)))
    }

    /// Like [`new`](Self::new), for a `derive` that can fail.
    pub fn try_new<Kind>(
        evaluator: Engine<'static, B, V, T, O>,
        data: impl IntoData<'static, T, Kind>,
        derive: impl FnMut(&U) -> Result<V, BoxError> + 'static,
    ) -> Self {
        let data = data.into_data();
        Self {
            evaluator,
            basis: describe_items(&data),
            data: Some(data),
            derive: Box::new(derive),
            name: "val".into(),
            trigger: EPOCH_COMPLETED.into(),
            validates_at_end: false,
            limit: Limit::epochs(1),
            history: History::default(),
            is_restored: false,
        }
    }

    /// Validates after every `epochs` epochs.
    #[must_use]
    pub fn every_epochs(self, epochs: u64) -> Self {
        self.on(EPOCH_COMPLETED.every(epochs))
    }

    /// Validates after every `iterations` iterations, and not after each epoch.
    #[must_use]
    pub fn every_iterations(self, iterations: u64) -> Self {
        self.on(ITERATION_COMPLETED.every(iterations))
    }

    /// Validates after every `updates` updates of the engine's learner, and not after each epoch.
    #[must_use]
    pub fn every_updates(self, updates: u64) -> Self {
        self.on(UPDATE_COMPLETED.every(updates))
    }

    /// Also validates at the end of the run, unless it has seen those weights already.
    #[must_use]
    pub fn and_at_end(self) -> Self {
        Self { validates_at_end: true, ..self }
    }

    /// Validates whenever `trigger` matches, and not after each epoch.
    #[must_use]
    pub fn on(self, trigger: impl Into<Trigger>) -> Self {
        Self { trigger: trigger.into(), ..self }
    }

    /// Publishes the metrics as `<name>/<metric>`. Each validation of an engine needs its own name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Evaluates at most `batches` batches each time, as endless data needs. No item comes twice.
    #[must_use]
    pub fn batches(self, batches: u64) -> Self {
        let all = self.data.as_ref().map_or(self.basis, describe_batches);
        let basis = format!("{batches} batches of {all}");
        Self { limit: self.limit.epoch_length(batches), basis, ..self }
    }

    /// The evaluator, as its latest run left it.
    pub fn evaluator(&self) -> &Engine<'static, B, V, T, O> {
        &self.evaluator
    }

    fn prefix(&self) -> String {
        format!("{}/", self.name)
    }

    /// Tells those who compare the metrics over time on what data they are measured.
    fn publish_basis<Batch, Output>(&mut self, cx: &mut Cx<'_, B, U, Batch, Output>) -> Result<()> {
        let basis = all_gather(cx.communicator(), "validation data", &self.basis)?.swap_remove(0);
        set_metrics_basis(cx, &self.prefix(), &basis);
        let before = self.history.basis.replace(basis.clone());
        if let Some(before) =
            before.filter(|before| *before != basis && cx.communicator().rank() == 0)
        {
            warning!(
                "the validation `{}` ran on {before}, and now runs on {basis}; best scores and \
                 counts of patience start afresh",
                self.name
            );
        }
        Ok(())
    }
}

impl<B: Backend, U, V, T, O, TrainBatch, TrainOutput> Attachment<B, U, TrainBatch, TrainOutput>
    for Validate<B, U, V, T, O>
{
    fn name(&self) -> String {
        format!("validate {}", self.name)
    }

    fn trigger(&self) -> Trigger {
        if self.validates_at_end { self.trigger.clone() | COMPLETED } else { self.trigger.clone() }
    }

    fn stage(&self) -> Stage {
        Stage::Evaluate
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.history)
    }

    fn resume(&mut self, cx: &mut Cx<'_, B, U, TrainBatch, TrainOutput>) -> Result<()> {
        self.publish_basis(cx)
    }

    fn start(
        &mut self,
        cx: &mut Cx<'_, B, U, TrainBatch, TrainOutput>,
        start: Start,
    ) -> Result<()> {
        self.is_restored = start == Start::Restored;
        if start == Start::Fresh {
            self.history = History::default();
        }
        announce_metrics(cx, &self.prefix(), self.history.published.is_none());
        self.publish_basis(cx)
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, TrainBatch, TrainOutput>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        if self.history.published.is_none() && ends_training(cx, outcome) {
            warning!(
                "the validation `{}` never ran: the run ended at iteration {}, before its time; \
                 see `every_iterations` and `on`",
                self.name,
                cx.iteration()
            );
        }
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, TrainBatch, TrainOutput>) -> Result<()> {
        // An unbroken run would not validate here.
        if self.is_restored && cx.event() == Some(STARTED) {
            return Ok(());
        }
        // `and_at_end` does not validate the same weights twice.
        let point = Some((cx.iteration(), cx.state().updates()));
        if std::mem::replace(&mut self.history.point, point) == point && !cx.matches(&self.trigger)
        {
            return Ok(());
        }
        cx.fire(VALIDATION_STARTED)?;
        self.evaluator.reset();
        evaluate_on(&mut self.evaluator, cx.communicator());
        *self.evaluator.user_mut() = (self.derive)(cx.user)?;
        let outcome = match self.data.take() {
            Some(data) => self.evaluator.run(data, self.limit),
            None => self.evaluator.run_again(self.limit),
        }?;
        ensure!(outcome != Outcome::Interrupted, "a validation cannot be interrupted");
        // One rank's share may well be empty.
        let have_run =
            all_gather(cx.communicator(), "validation", &(self.evaluator.state().iteration() > 0))?;
        ensure!(have_run.contains(&true), "the validation's data is empty");

        // A metric that has no value this time must not keep its last one.
        for name in self.history.published.take().unwrap_or_default() {
            cx.remove_metric(&name);
        }
        let prefix = self.prefix();
        let published = self.history.published.insert(Vec::new());
        let metrics = self.evaluator.state().metrics();
        for (name, reading) in metrics.names().map(|name| (name, metrics.get(name))) {
            let name = format!("{prefix}{name}");
            match reading {
                Some(reading) => cx.set_metric(&name, reading.value.clone()),
                None => cx.remove_metric(&name),
            }
            published.push(name);
        }
        announce_metrics(cx, &prefix, false);
        cx.fire(VALIDATION_COMPLETED)
    }
}

impl<B, U, V, T, O> fmt::Debug for Validate<B, U, V, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Validate").field("name", &self.name).field("on", &self.trigger).finish()
    }
}
