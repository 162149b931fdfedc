use std::fmt;

use firebox_core::internal::scope;
use firebox_core::internal::step_context;
use firebox_core::{
    Backend, Context, Model, Persist, Record, Result, Role, Tensor, TensorOf, Tensors, Weights,
    bail, ensure,
};
use firebox_dist::{Communicator, World};

use crate::accumulator::Accumulator;
use crate::average::Average;
use crate::{Schedule, ranks};

/// Turns losses into updates of a [`Model`].
///
/// Run it in an engine made by `trainer`, or attach `Optimize`: those tell it of batch sizes, ranks
/// and the end of an epoch. In a loop of your own, call [`flush`](Self::flush) at the end.
///
/// ```
/// use firebox_core::{Host, testing::LineModel};
/// use firebox_learner::Learner;
///
/// let mut learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1).clip_norm(1.0);
/// for _ in 0..100 {
///     let loss = learner.module().loss(&[(0.0, 1.0), (1.0, 3.0)]);
///     learner.optimize(loss)?;
/// }
/// assert!((learner.module().forward(2.0) - 5.0).abs() < 0.01);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Learner<M: Model> {
    model: M,
    schedule: Box<dyn Schedule>,
    group_size: u64,
    max_norm: Option<f64>,
    average: Option<Average<M::Backend>>,
    communicator: Option<Communicator>,
    batch_weight: f64,
    pending: Accumulator<M::Backend>,
    updates: u64,
    rate_factor: f64,
    last_rate: Option<f64>,
    /// How many observers want `gradients`.
    gradient_watchers: usize,
    gradients: Option<Tensors<TensorOf<M>>>,
}

/// Setting up.
impl<M: Model> Learner<M> {
    /// A learner whose learning rate is a number, or a [`Schedule`] over its updates.
    pub fn new(model: M, learning_rate: impl Schedule + 'static) -> Self {
        Self {
            model,
            schedule: Box::new(learning_rate),
            group_size: 1,
            max_norm: None,
            average: None,
            communicator: None,
            batch_weight: 1.0,
            pending: Accumulator::default(),
            updates: 0,
            rate_factor: 1.0,
            last_rate: None,
            gradient_watchers: 0,
            gradients: None,
        }
    }

    /// Updates once in `batches` batches, with the mean of their gradients weighted by their sizes.
    /// A last, smaller group is applied too.
    #[must_use]
    pub fn accumulate(self, batches: u64) -> Self {
        Self { group_size: batches, ..self }
    }

    /// Scales the gradients down where their norm, taken over all of them, exceeds `max_norm`.
    #[must_use]
    pub fn clip_norm(self, max_norm: f64) -> Self {
        Self { max_norm: Some(max_norm), ..self }
    }

    /// Keeps an exponential moving average of the trainable parameters, for
    /// [`averaged`](Self::averaged). It starts as the parameters after the first update, and keeps
    /// `decay` of itself at each later one. That is a number from 0 to 1, or a [`Schedule`] over the
    /// updates. The average is kept in `f32` or wider.
    ///
    /// ```
    /// use firebox_core::{Host, Weights, testing::LineModel};
    /// use firebox_learner::Learner;
    ///
    /// let mut learner = Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1).average(0.99);
    /// for _ in 0..3 {
    ///     let loss = learner.module().loss(&[(0.0, 1.0)]);
    ///     learner.optimize(loss)?;
    /// }
    /// assert!(learner.averaged()?.module().forward(0.0) < learner.module().forward(0.0));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    #[must_use]
    pub fn average(self, decay: impl Schedule + 'static) -> Self {
        Self { average: Some(Average::new(self.model.backend().clone(), Box::new(decay))), ..self }
    }
}

/// Training.
impl<M: Model> Learner<M> {
    /// Takes the gradients of `loss`, a mean over the batch, and updates the model if that completes
    /// a group. Returns the value of the loss, unscaled and still on the device.
    pub fn optimize(&mut self, loss: M::Loss) -> Result<TensorOf<M>> {
        ensure!(self.group_size > 0, "gradients must be accumulated over 1 batch or more, not 0");
        let value = self.model.detach(&loss);
        {
            let _scope = scope::enter(scope::BACKWARD);
            let gradients = self.model.backward(loss)?;
            let weight = if step_context::is_filler() { 0.0 } else { self.batch_weight };
            self.pending.mix(self.model.backend(), gradients, weight)?;
        }
        self.pending.batches += 1;
        if self.pending.batches >= self.group_size {
            self.flush()?;
        } else {
            self.pending.leave_open();
        }
        Ok(value)
    }

    /// Updates the model with the gradients gathered so far. Batches without any weight, as those
    /// of only padding are, make no update.
    pub fn flush(&mut self) -> Result<()> {
        if self.pending.batches == 0 {
            return Ok(());
        }
        let rate = self.schedule.at(self.updates)? * self.rate_factor;
        let update = self.updates + 1;
        ensure!(rate.is_finite() && rate >= 0.0, "the learning rate of update {update} is {rate}");
        if let Some(max_norm) = self.max_norm {
            ensure!(
                max_norm > 0.0,
                "the norm to clip gradients to must be above 0, not {max_norm}"
            );
        }
        let decay = self.average.as_mut().map(|average| average.decay(self.updates)).transpose()?;
        let Some(mut gradients) = self.take_gradients()? else {
            // The model hears of each group, but the schedule and the average stand still.
            return self.model.step(rate, Tensors::new());
        };

        let _scope = scope::enter(scope::OPTIMIZER);
        self.gradients = (self.gradient_watchers > 0).then(|| gradients.clone());
        if let Some(max_norm) = self.max_norm {
            let backend = self.model.backend();
            let squares = backend.sum_squares(&Vec::from_iter(gradients.values().cloned()))?;
            let factor = backend.clip_factor(&squares, max_norm)?;
            for gradient in gradients.values_mut() {
                *gradient = backend.scale(gradient, &factor)?;
            }
        }
        self.model.step(rate, gradients)?;
        (self.updates, self.last_rate) = (update, Some(rate));
        match self.average.as_mut().zip(decay) {
            Some((average, decay)) => average.update(&self.model, decay),
            None => Ok(()),
        }
    }

    /// The mean over the group and the ranks, unless none of their batches had any weight.
    fn take_gradients(&mut self) -> Result<Option<Tensors<TensorOf<M>>>> {
        let communicator = self.communicator()?;
        let pending = std::mem::take(&mut self.pending);
        let mean = match communicator {
            Some(communicator) => ranks::average(&self.model, &communicator, pending)?,
            None if self.group_size == 1 => return Ok(pending.into_mean()),
            None => pending.into_mean(),
        };
        mean.map(|mean| self.in_types_of_weights(mean)).transpose()
    }

    /// Sums are kept in `f32` or wider, but an optimizer takes the type of each parameter.
    fn in_types_of_weights(&self, wide: Tensors<TensorOf<M>>) -> Result<Tensors<TensorOf<M>>> {
        let weights = self.model.weights()?;
        let round = |(path, tensor): (String, TensorOf<M>)| {
            let dtype = weights.get(&path).unwrap_or(&tensor).dtype();
            Ok((path, self.model.backend().cast(&tensor, dtype)?))
        };
        wide.into_iter().map(round).collect()
    }

    /// Sets how much the next batches count, usually by their number of samples. The default is 1.
    /// A step whose loss is a mean over tokens can set their number here. A filler counts nothing,
    /// whatever is set.
    pub fn set_batch_weight(&mut self, weight: usize) {
        self.batch_weight = weight as f64;
    }

    /// Multiplies the scheduled learning rate by `factor` from now on. Checkpoints keep it.
    pub fn set_rate_factor(&mut self, factor: f64) {
        self.rate_factor = factor;
    }

    pub(crate) fn try_out<V>(
        &mut self,
        rates: impl Schedule + 'static,
        trial: impl FnOnce(&mut Self) -> Result<V>,
    ) -> Result<V> {
        let saved = self.save()?;
        let schedule = std::mem::replace(&mut self.schedule, Box::new(rates));
        let unsaved = (schedule, self.batch_weight, self.communicator.clone());
        self.rate_factor = 1.0;
        let result = trial(self);
        (self.schedule, self.batch_weight, self.communicator) = unsaved;
        self.load(&saved).context(|| "cannot restore the learner")?;
        result
    }
}

/// Ranks. All ranks must make these calls together.
impl<M: Model> Learner<M> {
    /// Averages gradients over `communicator` from now on, starting from rank 0's parameters.
    pub fn join(&mut self, communicator: Communicator) -> Result<()> {
        if communicator.size() > 1 {
            ranks::broadcast(&mut self.model, &communicator, |_| true)?;
        }
        self.communicator = Some(communicator);
        Ok(())
    }

    pub(crate) fn share_buffers(&mut self) -> Result<()> {
        let Some(communicator) = self.communicator()? else { return Ok(()) };
        let trainable = self.model.trainable();
        ranks::broadcast(&mut self.model, &communicator, |path| !trainable.contains(path))
    }

    /// The link to the other ranks, if there are any.
    fn communicator(&mut self) -> Result<Option<Communicator>> {
        if self.communicator.is_none() {
            let ranks = World::current()?.size();
            ensure!(
                ranks == 1,
                "this process is one of {ranks} ranks, but its learner has not joined them: make \
                 the engine with `trainer`, or attach `Optimize`"
            );
        }
        let communicator = self.communicator.get_or_insert_with(Communicator::lone);
        Ok((communicator.size() > 1).then(|| communicator.clone()))
    }
}

/// Reading.
impl<M: Model> Learner<M> {
    /// The user's module, in training mode.
    pub fn module(&self) -> &M::Module {
        self.model.module()
    }

    /// A copy of the module for evaluation.
    pub fn eval(&self) -> M::Eval {
        self.model.eval()
    }

    /// Like [`eval`](Self::eval), with the [average](Self::average) of the parameters and the
    /// model's own buffers. Fails if no average is kept.
    pub fn averaged(&self) -> Result<M::Eval> {
        let Some(average) = &self.average else {
            bail!("this learner keeps no average of its weights: add `.average(decay)`");
        };
        let mut copy = self.model.eval();
        copy.replace_weights(self.in_types_of_weights(average.parameters().clone())?)?;
        Ok(copy)
    }

    /// The path of a trainable parameter that holds a NaN or an infinity, or whose gradient in an
    /// unfinished group does. This takes one round trip to the device.
    pub fn find_non_finite(&self) -> Result<Option<String>> {
        let (backend, trainable) = (self.model.backend(), self.model.trainable());
        let mut parameters = self.model.weights()?;
        parameters.retain(|path, _| trainable.contains(path));
        let tensors = || parameters.iter().chain(&self.pending.mean);
        let counts = tensors().map(|(_, tensor)| backend.count_non_finite(tensor));
        let counts = backend.read_many(&counts.collect::<Result<Vec<_>>>()?)?;
        for ((path, _), count) in tensors().zip(counts) {
            if count.to_scalar()? > 0.0 {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// The model, to read its weights.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The model, to replace its weights.
    pub fn model_mut(&mut self) -> &mut M {
        &mut self.model
    }

    /// Gives the model back.
    pub fn into_model(self) -> M {
        self.model
    }

    /// How many updates the optimizer has made.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// The learning rate of the latest update.
    pub fn learning_rate(&self) -> Option<f64> {
        self.last_rate
    }

    /// Starts or stops keeping each update's [`gradients`](Self::gradients), which costs their
    /// memory. They are kept while there have been more starts than stops.
    pub fn watch_gradients(&mut self, watch: bool) {
        self.gradient_watchers =
            self.gradient_watchers.saturating_add_signed(if watch { 1 } else { -1 });
        if self.gradient_watchers == 0 {
            self.gradients = None;
        }
    }

    /// The gradients of the latest update, after accumulation and averaging but before clipping, if
    /// they were [watched](Self::watch_gradients).
    pub fn gradients(&self) -> Option<&Tensors<TensorOf<M>>> {
        self.gradients.as_ref()
    }
}

/// The children `model` and `average` are saved once for all ranks. Gradients of a group that is not yet
/// complete are each rank's own.
impl<M: Model> Persist for Learner<M> {
    fn save(&self) -> Result<Record> {
        let record = match &self.average {
            Some(average) => Record::new().with_part("average", average)?,
            None => Record::new(),
        };
        record
            .with_child("model", self.model.save()?.with_role(Role::Weight).shared())
            .with_child("pending", self.pending.save(self.model.backend())?)
            .with("group_size", &self.group_size)?
            .with("batch_weight", &self.batch_weight)?
            .with("updates", &self.updates)?
            .with("rate_factor", &self.rate_factor)?
            .with("last_rate", &self.last_rate)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.load_from_ranks(&[record], 0)
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        self.check_settings(record)?;
        record.check_part("model", &self.model)
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        let Some(first) = records.first() else { bail!("there is no saved state") };
        self.check_settings(first)?;
        first.load_part("model", &mut self.model)?;
        if let Some(average) = &mut self.average {
            first.load_part("average", average)?;
        }
        let pending: Vec<_> = records.iter().map(|r| r.child("pending")).collect::<Result<_>>()?;
        self.pending = Accumulator::load(self.model.backend(), &pending, rank)?;
        // Format 1 lacks it.
        self.batch_weight =
            records.get(rank).unwrap_or(first).get("batch_weight").unwrap_or(self.batch_weight);
        self.updates = first.get("updates")?;
        self.rate_factor = first.get("rate_factor")?;
        self.last_rate = first.get("last_rate")?;
        self.gradients = None;
        Ok(())
    }
}

impl<M: Model> Learner<M> {
    fn check_settings(&self, record: &Record) -> Result<()> {
        let (saved, held): (u64, _) = (record.get("group_size")?, self.group_size);
        ensure!(saved == held, "it accumulated gradients over {saved} batches, not {held}");
        ensure!(
            self.average.is_none() || record.children().contains_key("average"),
            "it kept no average of the weights"
        );
        Ok(())
    }
}

impl<M: Model> fmt::Debug for Learner<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Learner")
            .field("updates", &self.updates)
            .field("learning_rate", &self.last_rate)
            .finish_non_exhaustive()
    }
}
