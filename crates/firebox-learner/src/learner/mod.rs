//! The learner, and the order of an update.
//!
//! `optimize` takes a batch's gradients, undoes the loss scale, and mixes them into an
//! `Accumulator`. After enough batches, `flush` averages them over the ranks, skips them if they
//! are not finite, clips them and steps the optimizer. It then updates the moving average, and
//! freezes or thaws groups.

mod probing;
mod saving;

use std::fmt;

use firebox_core::internal::scope;
use firebox_core::internal::step_context;
use firebox_core::{
    Backend, Context, Model, Persist, Result, Tensor, TensorOf, Tensors, Weights, bail, ensure,
};
use firebox_dist::{Communicator, World};

use crate::accumulator::{Accumulator, widened};
use crate::average::Average;
use crate::groups::Groups;
use crate::precision::LossScale;
use crate::skipping::{Skipping, are_non_finite};
use crate::{Group, MixedPrecision, Schedule, ranks};

/// How many skips in a row `f16` allows by default. The loss scale needs 16 to fall to 1 at the
/// start.
const SKIPS_IN_A_ROW: u64 = 32;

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
    batches_per_update: u64,
    max_norm: Option<f64>,
    groups: Groups,
    precision: MixedPrecision,
    loss_scale: Option<LossScale>,
    pub(crate) skipping: Option<Skipping<M>>,
    pub(crate) average: Option<Average<M::Backend>>,
    communicator: Option<Communicator>,
    batch_weight: f64,
    pending: Accumulator<M::Backend>,
    updates: u64,
    rate_factor: f64,
    last_rate: Option<f64>,
    /// How many observers want `gradients`.
    gradient_watchers: usize,
    gradients: Option<Tensors<TensorOf<M>>>,
    /// The prefix of its tensors' names in a replay.
    pub(crate) dump_prefix: Option<String>,
}

/// Setting up.
impl<M: Model> Learner<M> {
    /// A learner whose learning rate is a number, or a [`Schedule`] over its updates.
    pub fn new(model: M, learning_rate: impl Schedule + 'static) -> Self {
        Self {
            model,
            schedule: Box::new(learning_rate),
            batches_per_update: 1,
            max_norm: None,
            groups: Groups::default(),
            precision: MixedPrecision::Off,
            loss_scale: None,
            skipping: None,
            average: None,
            communicator: None,
            batch_weight: 1.0,
            pending: Accumulator::default(),
            updates: 0,
            rate_factor: 1.0,
            last_rate: None,
            gradient_watchers: 0,
            gradients: None,
            dump_prefix: None,
        }
    }

    /// Updates once in `batches` batches, with the mean of their gradients weighted by their sizes.
    /// Fewer that are left at the end of an epoch make an update too.
    #[must_use]
    pub fn accumulate(self, batches: u64) -> Self {
        Self { batches_per_update: batches, ..self }
    }

    /// Scales the gradients down where their norm, taken over all of them, exceeds `max_norm`.
    #[must_use]
    pub fn clip_norm(self, max_norm: f64) -> Self {
        Self { max_norm: Some(max_norm), ..self }
    }

    /// Gives the parameters of `group` its rate, weight decay and frozen span.
    ///
    /// # Errors
    ///
    /// If its pattern matches no parameter, its name is taken, or a factor or a decay is negative
    /// or not finite. A rate by layer is refused unless the group has several layers. A weight
    /// decay is refused for an optimizer whose step depends on the size of the weights, as LAMB's
    /// does.
    pub fn group(mut self, group: Group) -> Result<Self> {
        self.groups.add(group, &self.model)?;
        self.groups.freeze(&mut self.model, Some(self.updates))?;
        Ok(self)
    }

    /// Makes [`module`](Self::module) compute in `precision`, while the weights, the optimizer and
    /// [`eval`](Self::eval) keep their type. Whatever looks at gradients sees them unscaled and in the
    /// type of the weights.
    ///
    /// # Errors
    ///
    /// If the model or its device cannot do that, or if a precision has been chosen before.
    pub fn mixed_precision(mut self, precision: MixedPrecision) -> Result<Self> {
        let before = self.precision;
        ensure!(before == MixedPrecision::Off, "this learner computes in {before} already");
        precision.dtype().map_or(Ok(()), |dtype| self.model.compute_in(dtype))?;
        self.precision = precision;
        if precision == MixedPrecision::F16 {
            self.loss_scale = Some(LossScale::new());
            self.skipping.get_or_insert_with(|| Skipping::new(SKIPS_IN_A_ROW, &self.model));
        }
        Ok(self)
    }

    /// Skips an update whose gradients hold a NaN or an infinity, on all ranks alike. A skipped
    /// update does not advance the schedule. More than `most_in_a_row` skips in a row are an error.
    ///
    /// This waits for the device in each batch.
    ///
    /// ```
    /// use firebox_core::{Host, testing::LineModel};
    /// use firebox_learner::Learner;
    ///
    /// let model = LineModel::new(Host::new(), 0.0, 0.0);
    /// let mut learner = Learner::new(model, 0.1).skip_non_finite(3);
    /// for target in [1.0, f64::NAN, 1.0] {
    ///     learner.optimize(learner.module().loss(&[(0.0, target)]))?;
    /// }
    /// assert_eq!((learner.updates(), learner.skipped_updates()), (2, Some(1)));
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    #[must_use]
    pub fn skip_non_finite(self, most_in_a_row: u64) -> Self {
        Self { skipping: Some(Skipping::new(most_in_a_row, &self.model)), ..self }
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
    /// Takes the gradients of `loss`, a mean over the batch, and updates the model if it has
    /// enough batches. Returns the value of the loss, unscaled and still on the device.
    ///
    /// # Errors
    ///
    /// If the model cannot take the gradients, or [`accumulate`](Self::accumulate) was given 0.
    /// Also those of [`flush`](Self::flush).
    pub fn optimize(&mut self, loss: M::Loss) -> Result<TensorOf<M>> {
        ensure!(
            self.batches_per_update > 0,
            "gradients must be accumulated over 1 batch or more, not 0"
        );
        let value = self.model.detach(&loss);
        {
            let _scope = scope::enter(scope::BACKWARD);
            let gradients = self.unscaled_gradients(loss)?;
            let weight = if step_context::is_filler() { 0.0 } else { self.batch_weight };
            self.note_batch(&value, &gradients, weight)?;
            self.pending.mix(self.model.backend(), gradients, weight)?;
        }
        if let Some(skipping) = &mut self.skipping {
            skipping.check_batch(&mut self.model, &value)?;
        }
        self.pending.batches += 1;
        if self.pending.batches >= self.batches_per_update {
            self.flush()?;
        } else {
            self.pending.leave_open();
        }
        Ok(value)
    }

    fn unscaled_gradients(&self, loss: M::Loss) -> Result<Tensors<TensorOf<M>>> {
        if self.precision == MixedPrecision::Off {
            return self.model.backward(loss);
        }
        let (backend, scale) = (self.model.backend(), self.loss_scale());
        let inverse =
            scale.map(|scale| backend.upload(&(scale.recip() as f32).into())).transpose()?;
        let mut gradients = self.model.backward_scaled(loss, scale.unwrap_or(1.0))?;
        for gradient in gradients.values_mut() {
            *gradient = widened(backend, gradient)?;
            if let Some(inverse) = &inverse {
                *gradient = backend.scale(gradient, inverse)?;
            }
        }
        Ok(gradients)
    }

    /// Updates the model with the gradients gathered so far. Batches without any weight, as those
    /// of only padding are, make no update.
    ///
    /// # Errors
    ///
    /// If a rate is negative or not finite, the norm to clip to is not above 0, or the average's
    /// decay is not from 0 to 1. Also after too many [skips](Self::skip_non_finite), if another
    /// rank has failed, or if this process has other ranks that the learner has not
    /// [joined](Self::join).
    pub fn flush(&mut self) -> Result<()> {
        if self.pending.batches == 0 {
            return Ok(());
        }
        let scheduled = self.schedule.at(self.updates)?;
        let (rate, update) = (scheduled * self.rate_factor, self.updates + 1);
        ensure!(rate.is_finite() && rate >= 0.0, "the learning rate of update {update} is {rate}");
        self.groups.set_rates(self.updates, scheduled, self.rate_factor)?;
        if let Some(max_norm) = self.max_norm {
            ensure!(
                max_norm > 0.0,
                "the norm to clip gradients to must be above 0, not {max_norm}"
            );
        }
        let decay = self.average.as_mut().map(|average| average.decay(self.updates)).transpose()?;
        let Some(mut gradients) = self.take_gradients()? else {
            // The model gets an empty step, but the schedule and the average do not advance.
            return self.model.step(rate, Tensors::new());
        };

        let paths = self.show_gradients(&gradients);
        let _scope = scope::enter(scope::OPTIMIZER);
        let backend = self.model.backend().clone();
        let squares = (self.max_norm.is_some() || self.skipping.is_some())
            .then(|| backend.sum_squares(&Vec::from_iter(gradients.values().cloned())))
            .transpose()?;
        if let Some((skipping, squares)) = self.skipping.as_mut().zip(squares.as_ref()) {
            // All ranks have the same gradients by now, and so come to the same answer.
            let is_finite = backend.read(squares)?.to_scalar()?.is_finite();
            self.loss_scale.iter_mut().for_each(|scale| scale.note_update(is_finite));
            skipping.note_update(is_finite, update)?;
            if !is_finite {
                return Ok(());
            }
        }
        self.gradients = (self.gradient_watchers > 0).then(|| gradients.clone());
        if let Some((max_norm, squares)) = self.max_norm.zip(squares) {
            let factor = backend.clip_factor(&squares, max_norm)?;
            for gradient in gradients.values_mut() {
                *gradient = backend.scale(gradient, &factor)?;
            }
        }
        self.groups.step(&mut self.model, rate, gradients)?;
        (self.updates, self.last_rate) = (update, Some(rate));
        self.note_update(&paths)?;
        if let Some((average, decay)) = self.average.as_mut().zip(decay) {
            average.update(&self.model, decay)?;
        }
        self.groups.freeze(&mut self.model, Some(update))
    }

    /// The mean over the batches and the ranks, unless none of them had any weight.
    fn take_gradients(&mut self) -> Result<Option<Tensors<TensorOf<M>>>> {
        let communicator = self.communicator()?;
        let mut pending = std::mem::take(&mut self.pending);
        pending.respoil(&self.model)?;
        let mean = match communicator {
            Some(communicator) => ranks::average(&self.model, &communicator, pending)?,
            None if self.batches_per_update == 1 && self.precision == MixedPrecision::Off => {
                return Ok(pending.into_mean());
            }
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
        let own_schedules = self.groups.swap_schedules(Vec::new());
        self.rate_factor = 1.0;
        let result = trial(self);
        self.groups.swap_schedules(own_schedules);
        (self.schedule, self.batch_weight, self.communicator) = unsaved;
        self.load(&saved).context(|| "cannot restore the learner")?;
        result
    }
}

/// Ranks. All ranks must make these calls together.
impl<M: Model> Learner<M> {
    /// Averages gradients over `communicator` from now on, starting from rank 0's parameters.
    ///
    /// # Errors
    ///
    /// If this rank's model differs from rank 0's in a path, a type or a shape.
    pub fn join(&mut self, communicator: Communicator) -> Result<()> {
        if communicator.size() > 1 {
            ranks::broadcast(&mut self.model, &communicator, |_| true)?;
        }
        self.communicator = Some(communicator);
        self.remember_buffers()
    }

    pub(crate) fn share_buffers(&mut self) -> Result<()> {
        let Some(communicator) = self.communicator()? else { return Ok(()) };
        // Frozen parameters are equal on all ranks already. If a model does not say which tensors
        // are buffers, all that do not train are sent.
        let (trainable, parts) = (self.model.trainable(), self.model.parts()?);
        let is_unknown = parts.values().all(|part| !part.is_buffer && part.layer.is_empty());
        let is_buffer =
            |path: &str| is_unknown || parts.get(path).is_none_or(|part| part.is_buffer);
        let wanted = |path: &str| is_buffer(path) && !trainable.contains(path);
        ranks::broadcast(&mut self.model, &communicator, wanted)?;
        self.remember_buffers()
    }

    fn remember_buffers(&mut self) -> Result<()> {
        self.skipping.as_mut().map_or(Ok(()), |skipping| skipping.remember_buffers(&self.model))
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
        self.show_weights();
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

    /// The path of a trainable parameter that holds a NaN or an infinity, or whose gradient for
    /// the coming update does. This takes one round trip to the device.
    pub fn find_non_finite(&self) -> Result<Option<String>> {
        let (backend, trainable) = (self.model.backend(), self.model.trainable());
        let mut parameters = self.model.weights()?;
        parameters.retain(|path, _| trainable.contains(path));
        // Bad gradients are no fault if they are going to be skipped.
        let gradients = self.pending.mean.iter().filter(|_| self.skipping.is_none());
        let tensors = parameters.iter().chain(gradients);
        let are_bad = are_non_finite(backend, tensors.clone().map(|(_, tensor)| tensor))?;
        Ok(tensors.zip(are_bad).find(|&(_, is_bad)| is_bad).map(|((path, _), _)| path.clone()))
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

    /// The name of each [group](Self::group), and the highest rate among its parameters in the latest
    /// update. That is 0 if none of them trained.
    pub fn group_rates(&self) -> impl Iterator<Item = (&str, f64)> {
        self.groups.last_rates()
    }

    /// How many updates have been skipped, if this learner [skips](Self::skip_non_finite) any.
    pub fn skipped_updates(&self) -> Option<u64> {
        self.skipping.as_ref().map(|skipping| skipping.counts.all)
    }

    /// What the loss is multiplied by for the backward pass, in `f16`.
    pub fn loss_scale(&self) -> Option<f64> {
        self.loss_scale.map(|scale| scale.value)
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

impl<M: Model> fmt::Debug for Learner<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Learner")
            .field("updates", &self.updates)
            .field("learning_rate", &self.last_rate)
            .finish_non_exhaustive()
    }
}
