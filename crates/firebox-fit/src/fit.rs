use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use firebox_checkpoint::Goal;
use firebox_core::{Error, Model, Result, TensorOf, Weights};
use firebox_dist::Communicator;
use firebox_engine::{Attachment, Data, Engine, IntoData};
use firebox_handlers::{Measure, Supervised, supervised_trainer};
use firebox_learner::Learner;
use firebox_loggers::Hyperparams;
use firebox_metrics::Metric;
use serde::Serialize;

use crate::evaluation::Evaluation;
use crate::{FitMode, Stepping};

/// The usual run in one call. `T` is a batch for training, and `V` one for validation.
///
/// By default it measures the loss, shows progress, logs to CSV and TensorBoard, stops at a NaN, and
/// takes its ranks from the launcher. It saves checkpoints, also on a signal, and resumes from them.
/// It keeps a journal, and the checkpoint with the lowest validation loss, whose model it returns.
///
/// ```
/// use firebox_core::testing::{Line, LineModel};
/// use firebox_core::{Host, HostTensor};
/// use firebox_data::Loader;
/// use firebox_engine::Limit;
/// use firebox_fit::Fit;
/// use firebox_learner::Learner;
/// use firebox_metrics::Mae;
///
/// # let temporary = tempfile::tempdir()?;
/// # let folder = temporary.path();
/// // The loss, the prediction and the target.
/// let step = |line: &Line, points: &Vec<(f64, f64)>| {
///     let (guesses, truths) = points.iter().map(|&(x, y)| (line.forward(x), y)).unzip();
///     (line.loss(points), HostTensor::vector(guesses), HostTensor::vector(truths))
/// };
/// let points = |xs: [f64; 4]| Loader::new(xs.map(|x| (x, 2.0 * x + 1.0)).to_vec(), 2);
///
/// let best = Fit::new(Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.1), step, folder)
///     .metric("error", Mae::new())
///     .validate(points([-2.0, 0.5, 1.5, 3.0]))
///     .stop_early(3)
///     .run(points([-1.0, 0.0, 1.0, 2.0]).shuffle(), Limit::epochs(20))?;
/// assert!((best.module().forward(10.0) - 21.0).abs() < 0.1);
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Fit<M: Model, T: 'static, V: 'static = T> {
    /// Or the first mistake in the settings, which `run` reports.
    pub(crate) trainer: Result<Stepping<M, Learner<M>, T>>,
    pub(crate) evaluation: Evaluation<M, V>,
    pub(crate) validation: Option<Data<'static, V>>,
    pub(crate) settings: Settings,
}

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) folder: PathBuf,
    pub(crate) mode: FitMode,
    pub(crate) seed: u64,
    pub(crate) ranks: Option<Communicator>,
    pub(crate) hyperparams: Hyperparams,
    pub(crate) goal: Option<(String, Goal)>,
    pub(crate) patience: Option<u64>,
    pub(crate) validate_every: Option<u64>,
    pub(crate) checkpoint_every: Option<u64>,
    pub(crate) log_every: Option<u64>,
    pub(crate) left_out: Vec<String>,
}

impl<M: Model + 'static, T: 'static> Fit<M, T>
where
    M::Eval: Weights<Module = M::Module>,
    M::Loss: Into<TensorOf<M>>,
{
    /// Trains `learner`, and keeps the run in `folder`. `step` gives a batch's mean loss, its
    /// prediction and its target.
    pub fn new<P: Into<TensorOf<M>>, Y: Into<TensorOf<M>>>(
        learner: Learner<M>,
        step: impl Fn(&M::Module, &T) -> (M::Loss, P, Y) + 'static,
        folder: impl Into<PathBuf>,
    ) -> Self {
        let train = Rc::new(step);
        let evaluate = train.clone();
        Self::with_steps(
            learner,
            move |m, batch| train(m, batch),
            move |m, batch| evaluate(m, batch),
            folder,
        )
    }
}

impl<M: Model + 'static, T: 'static, V: 'static> Fit<M, T, V> {
    /// Like [`new`](Fit::new), with another step for the validation and the test. Burn 0.21 needs this,
    /// since a module has another type there.
    pub fn with_steps<P, Y, L, Q, Z>(
        learner: Learner<M>,
        train: impl Fn(&M::Module, &T) -> (M::Loss, P, Y) + 'static,
        evaluate: impl Fn(&<M::Eval as Weights>::Module, &V) -> (L, Q, Z) + 'static,
        folder: impl Into<PathBuf>,
    ) -> Self
    where
        P: Into<TensorOf<M>>,
        Y: Into<TensorOf<M>>,
        L: Into<TensorOf<M>>,
        Q: Into<TensorOf<M>>,
        Z: Into<TensorOf<M>>,
    {
        let evaluation = Evaluation::new(Rc::new(move |module, batch| {
            let (loss, prediction, target) = evaluate(module, batch);
            (loss.into(), prediction.into(), target.into())
        }));
        let settings = Settings { folder: folder.into(), ..Settings::default() };
        Self { trainer: supervised_trainer(learner, train), evaluation, validation: None, settings }
    }

    /// Measures the predictions against the targets: as `name` over each epoch of the training, as
    /// `val/name` in the validation, and in the test.
    #[must_use]
    pub fn metric(self, name: &str, metric: impl Metric + 'static) -> Self {
        let measure = Measure::per_epoch(name, metric.clone(), Supervised::pair);
        self.validation_metric(name, metric).with(measure)
    }

    /// Like [`metric`](Self::metric), but not in the training.
    #[must_use]
    pub fn validation_metric(mut self, name: &str, metric: impl Metric + 'static) -> Self {
        self.evaluation.add(name, metric);
        self
    }

    /// Validates on `data` after each epoch and at the end. If the learner keeps an average of its
    /// weights, that is what is validated and returned.
    #[must_use]
    pub fn validate<Kind>(self, data: impl IntoData<'static, V, Kind>) -> Self {
        Self { validation: Some(data.into_data()), ..self }
    }

    /// Validates after every `updates` updates, and not after each epoch.
    #[must_use]
    pub fn validate_every(mut self, updates: u64) -> Self {
        self.settings.validate_every = Some(updates);
        self
    }

    /// The best model is the one with the highest value of `metric`, such as `val/accuracy`.
    #[must_use]
    pub fn maximize(mut self, metric: &str) -> Self {
        self.settings.goal = Some((metric.into(), Goal::Maximize));
        self
    }

    /// The best model is the one with the lowest value of `metric`. The default is `val/loss`.
    #[must_use]
    pub fn minimize(mut self, metric: &str) -> Self {
        self.settings.goal = Some((metric.into(), Goal::Minimize));
        self
    }

    /// Ends the run after `patience` validations in a row without a better model. Without a validation
    /// it goes by the loss after each epoch.
    #[must_use]
    pub fn stop_early(mut self, patience: u64) -> Self {
        self.settings.patience = Some(patience);
        self
    }

    /// Saves after every `updates` updates, in place of each epoch and every ten minutes.
    #[must_use]
    pub fn checkpoint_every(mut self, updates: u64) -> Self {
        self.settings.checkpoint_every = Some(updates);
        self
    }

    /// Logs after every `updates` updates, and still after each epoch and validation. The default is 10.
    #[must_use]
    pub fn log_every(mut self, updates: u64) -> Self {
        self.settings.log_every = Some(updates);
        self
    }

    /// Logs the fields of a struct, such as the configuration. A resume warns of those that differ.
    #[must_use]
    pub fn hyperparams(mut self, hyperparams: &(impl Serialize + ?Sized)) -> Self {
        match Hyperparams::new(hyperparams) {
            Ok(more) => self.settings.hyperparams.merge(&more),
            Err(error) => self.trainer = self.trainer.and(Err(error)),
        }
        self
    }

    /// Sets the seed of the data's order and of all randomness in the steps. The default is 0.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Makes it a trial, or has it overfit one batch.
    #[must_use]
    pub fn mode(mut self, mode: FitMode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Trains on these ranks, and not on those of the launcher.
    #[must_use]
    pub fn ranks(mut self, communicator: Communicator) -> Self {
        self.settings.ranks = Some(communicator);
        self
    }

    /// Adds an attachment to the engine. One that has the name of a default takes its place, as a
    /// `Checkpoint`, a `Log` or a `Progress` of your own does.
    #[must_use]
    pub fn with(
        self,
        attachment: impl Attachment<M::Backend, Learner<M>, T, Supervised<TensorOf<M>>> + Any,
    ) -> Self {
        Self { trainer: self.trainer.and_then(|trainer| trainer.with(attachment)), ..self }
    }

    /// Leaves out the default of this name: `checkpoint`, `journal`, `log`, `progress`,
    /// `stop on nan`, `monitor lr`, `monitor resources`, `measure loss` or `model summary`.
    #[must_use]
    pub fn without(mut self, default: &str) -> Self {
        self.settings.left_out.push(default.into());
        self
    }

    /// The engine, to add handlers to. The defaults are attached when the run begins.
    ///
    /// # Errors
    ///
    /// If an earlier setting was refused.
    #[expect(clippy::type_complexity, reason = "an alias would hide the engine from the docs")]
    pub fn engine(
        &mut self,
    ) -> Result<&mut Engine<'static, M::Backend, Learner<M>, T, Supervised<TensorOf<M>>>> {
        self.trainer.as_mut().map_err(|error| Error::new(error.to_string()))
    }
}

impl<M: Model, T, V> fmt::Debug for Fit<M, T, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit").field("settings", &self.settings).finish_non_exhaustive()
    }
}
