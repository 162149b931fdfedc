//! Small training runs that use everything which has state.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use firebox::dist::Communicator;
use firebox::loggers::{CsvLogger, JsonLinesLogger, Loggers, RunFolder, TensorBoardLogger};
use firebox::metrics::Mean;
use firebox::prelude::*;
use firebox::{Backend, BoxError, Cx, Host, IntoData, Result, Stream};
use firebox_core::testing::LineModel;
use serde::{Deserialize, Serialize};

pub(crate) type Batch = Vec<(f64, f64)>;
pub(crate) type Trainer = Engine<'static, Host, Trained, Batch, f64>;
pub(crate) type JobCx<'a> = Cx<'a, Host, Trained, Batch, f64>;

pub(crate) struct Trained {
    pub(crate) learner: Learner<LineModel>,
    /// Set by a schedule before each step.
    noise: f64,
    /// Each event, batch and random number so far, so that none is lost or repeated unseen.
    journal: Plain<Vec<String>>,
}

persist_fields!(Trained { learner, journal });

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Feed {
    Loader { workers: usize },
    Collection,
    OfUnknownLength,
    ReadOnce,
    Generated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) seed: u64,
    pub(crate) feed: Feed,
    pub(crate) items: usize,
    pub(crate) batch_size: usize,
    pub(crate) limit: Limit,
    pub(crate) accumulate: u64,
    /// How much random numbers disturb the loss.
    pub(crate) noise: f64,
    /// In iterations, like the next two; or else after each epoch.
    pub(crate) validate_every: Option<u64>,
    pub(crate) save_every: Option<u64>,
    pub(crate) log_every: u64,
    pub(crate) saves_by_time: bool,
    pub(crate) keep_last: usize,
    pub(crate) stops_early: bool,
    pub(crate) cuts_epoch_at: Option<u64>,
}

/// Three epochs of four batches, the last of which is short. The fixture is of this very job.
impl Default for Job {
    fn default() -> Self {
        Self {
            seed: 7,
            feed: Feed::Loader { workers: 0 },
            items: 14,
            batch_size: 4,
            limit: Limit::epochs(3),
            accumulate: 3,
            noise: 0.1,
            validate_every: None,
            save_every: Some(5),
            log_every: 2,
            saves_by_time: false,
            keep_last: 2,
            stops_early: false,
            cuts_epoch_at: None,
        }
    }
}

impl Job {
    /// The job with this number. Any six in a row have every kind of data.
    pub(crate) fn varied(number: u64) -> Self {
        let dice = Host::new();
        dice.seed(number);
        let roll =
            |least: u64, most: u64| least + (dice.random() * (most - least + 1) as f64) as u64;
        let maybe = |least, most| (roll(0, 1) == 1).then(|| roll(least, most));
        let feed = match number % 6 {
            0 => Feed::Loader { workers: 0 },
            1 => Feed::Generated,
            2 => Feed::OfUnknownLength,
            3 => Feed::Loader { workers: 2 },
            4 => Feed::ReadOnce,
            _ => Feed::Collection,
        };
        let limit = maybe(2, 3).map_or_else(|| Limit::iterations(roll(5, 8)), Limit::epochs);
        let is_endless = matches!(feed, Feed::Generated | Feed::ReadOnce);
        let epoch_length = maybe(2, 4).or(is_endless.then_some(3));
        Self {
            seed: number,
            feed,
            items: roll(5, 8) as usize,
            batch_size: roll(2, 3) as usize,
            limit: epoch_length.map_or(limit, |length| limit.epoch_length(length)),
            accumulate: roll(1, 3),
            validate_every: maybe(2, 3),
            save_every: maybe(1, 4),
            log_every: roll(1, 3),
            saves_by_time: number % 5 == 4,
            keep_last: roll(1, 2) as usize,
            stops_early: number % 4 == 1,
            cuts_epoch_at: (number % 3 == 2).then(|| roll(3, 5)),
            ..Self::default()
        }
    }

    /// Runs the job in `folder` until it ends or is stopped.
    pub(crate) fn run(&self, folder: &Path) -> Result<Outcome> {
        self.trainer(folder, |_| Ok(()))?.run(self.data(), self.limit)
    }

    /// `probe` is called at every event and in the middle of every step.
    pub(crate) fn trainer(
        &self,
        folder: &Path,
        probe: impl Fn(&mut JobCx<'_>) -> Result<(), BoxError> + 'static,
    ) -> Result<Trainer> {
        let probe = Rc::new(probe);
        let mut trainer = self.bare_trainer(probe.clone())?;
        self.attach_measures(&mut trainer)?;
        self.attach_controls(&mut trainer)?;
        let loggers = loggers(folder);
        trainer.attach(HistogramMonitor::of("line", learner_of, &loggers).every(4))?;
        trainer.attach(Log::to(loggers).every(self.log_every))?;
        trainer.attach(self.checkpoint(folder))?;

        let repeatable = EPOCH_STARTED
            | GET_BATCH_STARTED
            | GET_BATCH_COMPLETED
            | DATA_EXHAUSTED
            | ITERATION_STARTED
            | ITERATION_COMPLETED
            | VALIDATION_STARTED
            | VALIDATION_COMPLETED
            | TERMINATE_EPOCH
            | EPOCH_COMPLETED
            | TERMINATE
            | COMPLETED;
        trainer.on(repeatable.clone(), |cx| {
            let line = format!("{:?} {} {}", cx.event(), cx.epoch(), cx.iteration());
            cx.user.journal.push(line);
            Ok(())
        })?;
        trainer.on(repeatable | STARTED | SNAPSHOT_STARTED, move |cx| probe(cx))?;
        Ok(trainer)
    }

    fn bare_trainer(
        &self,
        probe: Rc<impl Fn(&mut JobCx<'_>) -> Result<(), BoxError> + 'static>,
    ) -> Result<Trainer> {
        let host = Host::new();
        let rate = schedule::cosine(0.2, 0.01, 8).warm_up(2);
        let learner = Learner::new(LineModel::new(host.clone(), 0.5, 0.0), rate);
        let learner = learner.accumulate(self.accumulate).clip_norm(4.0).average(0.5);
        let trained = Trained { learner, noise: 0.0, journal: Plain::default() };
        let trainer = Engine::new(host, trained, move |cx, batch: &Batch| {
            let drawn = cx.backend().random() - cx.rng("noise").uniform();
            cx.user.journal.push(format!("{batch:?} {drawn}"));
            let noisy = Vec::from_iter(batch.iter().map(|&(x, y)| (x, y + cx.user.noise * drawn)));
            let loss = cx.user.learner.module().loss(&noisy);
            probe(cx)?;
            Ok(cx.user.learner.optimize(loss)?.to_scalar()?)
        });
        let trainer = trainer.with_seed(self.seed).with_communicator(Communicator::from_env()?);
        trainer.with(Optimize::new("learner", learner_of))
    }

    fn attach_measures(&self, trainer: &mut Trainer) -> Result<()> {
        trainer.attach(Measure::per_epoch("epoch_loss", Mean::new(), |loss: &f64| *loss))?;
        trainer.attach(Measure::per_batch("loss", Mean::new(), |loss: &f64| *loss))?;
        trainer.attach(Measure::running("running_loss", Mean::new(), |loss: &f64| *loss))?;
        trainer.attach(LearningRateMonitor::of("line", learner_of))?;
        trainer.attach(NormMonitor::of("line", learner_of).every(2))?;
        let outputs = EpochOutputs::new("losses", |loss: &f64| *loss);
        trainer.attach(outputs.after_epoch(|cx: &mut JobCx<'_>, outputs| {
            let losses = outputs.batches().flat_map(|parts| parts[0].to_f64s());
            cx.set_metric("worst_loss", losses.fold(0.0, f64::max));
            Ok(())
        }))?;

        let blank = LineModel::new(Host::new(), 0.0, 0.0);
        let evaluator = Engine::new(Host::new(), blank, |cx, batch: &Batch| {
            Ok(cx.user.module().loss(batch).value())
        });
        let evaluator = evaluator.with(Measure::per_epoch("loss", Mean::new(), |l: &f64| *l))?;
        let derive = |trained: &Trained| match trained.learner.updates() {
            0 => Ok(trained.learner.eval()),
            _ => Ok(trained.learner.averaged()?),
        };
        let validate = Validate::try_new(evaluator, [points(3)], derive);
        trainer.attach(match self.validate_every {
            Some(iterations) => validate.every_iterations(iterations),
            None => validate,
        })?;
        Ok(())
    }

    fn attach_controls(&self, trainer: &mut Trainer) -> Result<()> {
        let noise = schedule::linear(self.noise, self.noise / 2.0, 10);
        trainer.attach(Scheduled::new("noise", noise, |t: &mut Trained, noise| t.noise = noise))?;
        trainer.attach(StopOnNan::new(|loss: &f64| *loss))?;
        trainer.attach(TimeLimit::stop_after(Duration::from_secs(3600)))?;
        let slow_down = |trained: &mut Trained, by| trained.learner.set_rate_factor(by);
        trainer.attach(ReduceOnPlateau::maximize("val/loss", slow_down).patience(1).factor(0.5))?;

        // The loss falls, so a run that wants it to rise soon gives up.
        trainer.attach(match self.stops_early {
            true => EarlyStopping::maximize("val/loss").patience(1),
            false => EarlyStopping::minimize("val/loss").patience(100),
        })?;
        if let Some(iteration) = self.cuts_epoch_at {
            trainer.on(ITERATION_COMPLETED.once(iteration), |cx| {
                cx.terminate_epoch();
                Ok(())
            })?;
        }
        Ok(())
    }

    fn checkpoint(&self, folder: &Path) -> Checkpoint {
        let checkpoint = Checkpoint::in_dir(folder).keep_last(self.keep_last);
        let checkpoint = checkpoint.keep_lowest(2, "val/loss");
        match self.save_every {
            _ if self.saves_by_time => checkpoint.every_duration(Duration::ZERO),
            Some(iterations) => checkpoint.every(iterations),
            None => checkpoint,
        }
    }

    pub(crate) fn data(&self) -> Data<'static, Batch> {
        let points = points(self.items);
        let batches = Vec::from_iter(points.chunks(self.batch_size).map(<[_]>::to_vec));
        match self.feed {
            Feed::Loader { workers } => {
                let jitter = |(x, y), stream: &mut Stream| (x, y + stream.uniform() / 100.0);
                let loader = Loader::new(points, self.batch_size).shuffle().workers(workers);
                loader.augment(jitter).into_data()
            }
            Feed::Collection => batches.into_data(),
            Feed::OfUnknownLength => Data::stream(move || batches.clone()),
            Feed::ReadOnce => Data::once((1..).map(|index| vec![point(1.0 / f64::from(index))])),
            Feed::Generated => Data::generate(|stream| Ok(vec![point(stream.uniform())])),
        }
    }
}

pub(crate) fn learner_of(trained: &mut Trained) -> &mut Learner<LineModel> {
    &mut trained.learner
}

fn point(x: f64) -> (f64, f64) {
    (x, 2.0 * x + 1.0)
}

fn points(count: usize) -> Batch {
    (0..count).map(|index| point(index as f64 / count as f64)).collect()
}

fn loggers(folder: &Path) -> Loggers {
    let folder = RunFolder::new(folder).with_name("logs").unwrap();
    let builder = Loggers::builder().with(CsvLogger::new(&folder));
    builder.with(JsonLinesLogger::new(&folder)).with(TensorBoardLogger::new(&folder)).build()
}
