//! Attaching a [`Fit`]'s defaults, running its engine, and finding the best model.

use std::any::Any;
use std::path::Path;
use std::time::Duration;

use firebox_checkpoint::internal::best_weights;
use firebox_checkpoint::{Goal, Saved};
use firebox_core::internal::chunks::chunks;
use firebox_core::internal::near::did_you_mean;
use firebox_core::internal::probe::is_replay;
use firebox_core::{
    Backend, Context, Error, Model, Result, TensorOf, Weights, ensure, notice, warning,
};
use firebox_dist::Communicator;
use firebox_engine::internal::{find_attachment, first_batch_only};
use firebox_engine::{Attachment, Data, Handle, IntoData, Limit, Outcome};
use firebox_handlers::{
    Checkpoint, EarlyStopping, Journal, LearningRateMonitor, Log, Measure, Progress,
    ResourceMonitor, StopOnNan, Supervised, Validate,
};
use firebox_learner::Learner;
use firebox_learner::internal::{broadcast, keeps_average};
use firebox_loggers::{CsvLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox_metrics::Mean;

use crate::evaluation::Evaluation;
use crate::fit::Settings;
use crate::{Fit, FitMode, Fitted, Interrupted, Stepping, model_summary};

const CHECKPOINT: &str = "checkpoint";
const LOG: &str = "log";
const MODEL_SUMMARY: &str = "model summary";
const DEFAULTS: [&str; 9] = [
    CHECKPOINT,
    "journal",
    LOG,
    "progress",
    "stop on nan",
    "monitor lr",
    "monitor resources",
    "measure loss",
    MODEL_SUMMARY,
];

const LOG_EVERY: u64 = 10;
/// A long epoch must not be lost whole.
const SAVE_EVERY: Duration = Duration::from_secs(600);
/// Of the training, and of the validation.
const TRIAL_BATCHES: u64 = 3;

impl<M: Model + 'static, T: 'static, V: 'static> Fit<M, T, V> {
    /// Trains on `data` up to `limit`, going on from the folder's checkpoint if there is one.
    ///
    /// # Errors
    ///
    /// Besides any fault of the run, [`Interrupted`] if a signal or a handler has paused it.
    pub fn run<Kind>(
        self,
        data: impl IntoData<'static, T, Kind>,
        limit: Limit,
    ) -> Result<Fitted<M, T, V>> {
        let Self { trainer, evaluation, validation, mut settings } = self;
        let ranks = settings.ranks.take().map_or_else(Communicator::from_env, Ok)?;
        let trainer = trainer?.with_seed(settings.seed).with_communicator(ranks.clone());
        let is_trial = settings.mode != FitMode::Train;
        let scratch = is_trial
            .then(tempfile::tempdir)
            .transpose()
            .context(|| "cannot make a temporary folder")?;
        if let Some(scratch) = &scratch {
            settings.folder = scratch.path().into();
        }
        let (data, limit) = match settings.mode {
            FitMode::Train => (data.into_data(), limit),
            FitMode::Trial => (data.into_data(), Limit::epochs(1).epoch_length(TRIAL_BATCHES)),
            FitMode::Overfit => (first_batch_only(data.into_data()), limit),
        };

        let mut assembly = Assembly { trainer, settings };
        let checkpoint = assembly.attach_all(&evaluation, validation, &ranks);
        let checkpoint = checkpoint.inspect_err(|error| ranks.fail(&error.to_string()))?;
        let Assembly { mut trainer, settings } = assembly;
        let outcome = trainer.run(data, limit)?;

        let checkpoint = checkpoint.and_then(|handle| trainer.attachment(handle));
        if outcome == Outcome::Interrupted {
            let signal = checkpoint.and_then(|checkpoint| checkpoint.signal());
            return Err(Error::new(Interrupted { iteration: trainer.state().iteration(), signal }));
        }
        let folder_of_best = checkpoint.and_then(|it| it.folder_of_best().map(Path::to_owned));
        let model = best_model(trainer.user(), folder_of_best.as_deref(), &ranks)
            .inspect_err(|error| ranks.fail(&error.to_string()))?;
        Ok(Fitted { trainer, evaluation, model, ranks, folder: settings.folder, _scratch: scratch })
    }
}

struct Assembly<M: Model, T> {
    trainer: Stepping<M, Learner<M>, T>,
    settings: Settings,
}

impl<M: Model + 'static, T: 'static> Assembly<M, T> {
    fn attach_all<V: 'static>(
        &mut self,
        evaluation: &Evaluation<M, V>,
        validation: Option<Data<'static, V>>,
        ranks: &Communicator,
    ) -> Result<Option<Handle<Checkpoint>>> {
        self.check_settings(validation.is_some())?;
        let Settings { folder, mode, .. } = &self.settings;
        if !is_replay() {
            std::fs::create_dir_all(folder)
                .context(|| format!("cannot create {}", folder.display()))?;
        }
        let validation = validation.filter(|_| *mode != FitMode::Overfit);
        if *mode == FitMode::Overfit {
            (self.settings.goal, self.settings.patience) = (None, None);
        }
        let usual_goal = validation.as_ref().map(|_| ("val/loss".to_owned(), Goal::Minimize));

        self.add_default(
            Measure::running("loss", Mean::new(), Supervised::weighted_loss).alpha(0.9),
        )?;
        self.add_default(LearningRateMonitor::new())?;
        self.add_default(ResourceMonitor::new())?;
        self.add_default(StopOnNan::new(|step: &Supervised<TensorOf<M>>| step.loss.clone()))?;
        if let Some(data) = validation {
            if let Some((metric, _)) = self.settings.goal.as_ref().filter(|_| ranks.rank() == 0) {
                warn_if_misspelt(metric, evaluation.names());
            }
            self.add_validation(evaluation, data)?;
        }
        if let Some(patience) = self.settings.patience {
            let stopping = match self.settings.goal.as_ref().or(usual_goal.as_ref()) {
                Some((metric, Goal::Maximize)) => EarlyStopping::maximize(metric),
                Some((metric, _)) => EarlyStopping::minimize(metric),
                None => EarlyStopping::minimize("loss"),
            };
            self.add_default(stopping.patience(patience))?;
        }
        self.add_log()?;
        self.add_default(Progress::new())?;
        if ranks.rank() == 0 && !self.is_left_out(MODEL_SUMMARY) && !is_replay() {
            notice!("{}", model_summary::describe(self.trainer.user().model())?);
        }
        let checkpoint = self.add_checkpoint(usual_goal)?;
        match checkpoint {
            Some(_) => self.add_default(Journal::new())?,
            None => {
                ensure!(!is_replay(), "this run keeps no checkpoints, so it cannot be replayed")
            }
        }
        Ok(checkpoint)
    }

    fn check_settings(&self, has_validation: bool) -> Result<()> {
        let Settings { folder, left_out, goal, validate_every, .. } = &self.settings;
        ensure!(!folder.as_os_str().is_empty(), "the run's folder has an empty name");
        for name in left_out {
            ensure!(DEFAULTS.contains(&&**name), "there is no default `{name}`, only {DEFAULTS:?}");
        }
        ensure!(
            has_validation || validate_every.is_none(),
            "`validate_every` needs data: add `validate`"
        );
        ensure!(
            self.has(CHECKPOINT) || Saved::latest(folder).is_err(),
            "{} holds checkpoints itself, and not in its folder `checkpoints`; go on from them with \
             `.with(Checkpoint::in_dir(..))`, or choose another folder",
            folder.display()
        );
        let has_checkpoint = !self.is_left_out(CHECKPOINT) || self.has(CHECKPOINT);
        ensure!(
            has_checkpoint || goal.is_none() || self.settings.patience.is_some(),
            "without checkpoints there is no best model to keep, so `maximize` and `minimize` have no effect"
        );
        Ok(())
    }

    fn add_validation<V: 'static>(
        &mut self,
        evaluation: &Evaluation<M, V>,
        data: Data<'static, V>,
    ) -> Result<()> {
        let evaluator = evaluation.evaluator(self.trainer.user().eval())?;
        let validate =
            Validate::try_new(evaluator, data, |learner| Ok(latest_model(learner)?)).and_at_end();
        self.add_default(match (self.settings.mode, self.settings.validate_every) {
            (FitMode::Trial, _) => validate.batches(TRIAL_BATCHES),
            (_, Some(updates)) => validate.every_updates(updates),
            _ => validate,
        })
    }

    fn add_log(&mut self) -> Result<()> {
        let log = match self.take_own::<Log>(LOG) {
            Some(own) => own,
            None if self.is_left_out(LOG) || self.has(LOG) => return Ok(()),
            None => {
                let folder = RunFolder::new(&self.settings.folder).with_name("logs")?;
                let loggers = Loggers::builder().with(CsvLogger::new(&folder));
                Log::to(loggers.with(TensorBoardLogger::new(&folder)).build())
                    .every_updates(LOG_EVERY)
            }
        };
        let log = self.settings.log_every.into_iter().fold(log, Log::every_updates);
        self.trainer.attach(log.hyperparams(&self.settings.hyperparams)?).map(drop)
    }

    fn add_checkpoint(
        &mut self,
        usual_goal: Option<(String, Goal)>,
    ) -> Result<Option<Handle<Checkpoint>>> {
        let (own, every) =
            (self.take_own::<Checkpoint>(CHECKPOINT), self.settings.checkpoint_every);
        let goal = self.settings.goal.clone().or(usual_goal.filter(|_| own.is_none()));
        let usual = Checkpoint::in_dir(self.settings.folder.join("checkpoints"));
        let checkpoint = match own {
            Some(own) => own,
            None if self.is_left_out(CHECKPOINT) || self.has(CHECKPOINT) => return Ok(None),
            None if every.is_some() || self.settings.mode == FitMode::Overfit => usual,
            None => usual.every_epochs(1).every_duration(SAVE_EVERY),
        };
        let checkpoint = match goal.filter(|_| checkpoint.folder_of_best().is_none()) {
            Some((metric, Goal::Maximize)) => checkpoint.keep_highest(1, metric),
            Some((metric, _)) => checkpoint.keep_lowest(1, metric),
            None => checkpoint,
        };
        self.trainer.attach(every.into_iter().fold(checkpoint, Checkpoint::every_updates)).map(Some)
    }

    /// The user's replacement for a default that writes files. A trial drops it, to leave its folder alone.
    fn take_own<A: Any>(&mut self, name: &str) -> Option<A> {
        let handle = find_attachment(&self.trainer, name)?;
        self.trainer.attachment(handle)?;
        self.trainer.detach(handle).filter(|_| self.settings.mode == FitMode::Train)
    }

    fn add_default(
        &mut self,
        default: impl Attachment<M::Backend, Learner<M>, T, Supervised<TensorOf<M>>> + Any,
    ) -> Result<()> {
        let name = default.name();
        if self.has(&name) || self.is_left_out(&name) {
            Ok(())
        } else {
            self.trainer.attach(default).map(drop)
        }
    }

    fn has(&self, name: &str) -> bool {
        find_attachment::<(), _, _, _, _>(&self.trainer, name).is_some()
    }

    fn is_left_out(&self, name: &str) -> bool {
        self.settings.left_out.iter().any(|left_out| left_out == name)
    }
}

/// The first validation may be hours away. This is no error, since a handler may publish `metric`.
fn warn_if_misspelt<'a>(metric: &str, measured: impl Iterator<Item = &'a str>) {
    let names = Vec::from_iter(measured.map(|name| format!("val/{name}")));
    let is_measured = |name: &String| {
        metric.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let hint = did_you_mean(metric, &names);
    if !hint.is_empty() && !names.iter().any(is_measured) {
        warning!("the best model is chosen by `{metric}`, which is not in the validation{hint}");
    }
}

fn latest_model<M: Model>(learner: &Learner<M>) -> Result<M::Eval> {
    if keeps_average(learner) { learner.averaged() } else { Ok(learner.eval()) }
}

/// Only rank 0 need see the checkpoints' `folder`.
fn best_model<M: Model>(
    learner: &Learner<M>,
    folder: Option<&Path>,
    ranks: &Communicator,
) -> Result<M::Eval> {
    let mut model = latest_model(learner)?;
    let Some(folder) = folder else { return Ok(model) };
    if ranks.rank() == 0 {
        // With LoRA these are only the weights that train.
        for chunk in chunks(best_weights(folder, keeps_average(learner))?) {
            model.replace_weights(model.backend().upload_named(&chunk)?)?;
        }
    }
    if ranks.size() > 1 {
        broadcast(&mut model, ranks, |_| true)?;
    }
    Ok(model)
}
