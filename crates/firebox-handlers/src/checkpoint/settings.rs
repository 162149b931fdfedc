use std::path::{Path, PathBuf};
use std::time::Duration;

use firebox_checkpoint::{Goal, Saved};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger, UPDATE_COMPLETED};

use super::cadence::Cadence;
use super::name_check::NameCheck;
use super::ranking::Ranking;
use super::restore::Selection;
use super::signals::SignalGuard;
use super::storage::Storage;
use super::watchdog::{Timeouts, Watchdog};

/// Saves a run as it goes, and resumes it when the same program starts again.
///
/// A checkpoint holds the user's state, the loop, the position in the data and the state of every
/// attachment. One is taken when the run begins, when it ends, and on SIGINT, SIGTERM or SIGUSR1,
/// after which `run` returns `Outcome::Interrupted`. In between, the `every` methods and
/// [`on`](Self::on) add up; with none of them there is one after each epoch.
///
/// ```
/// use firebox_core::{Host, bail};
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Checkpoint;
///
/// # let temporary = tempfile::tempdir()?;
/// # let folder = temporary.path();
/// let train = |fails_at: u64| {
///     let mut engine = Engine::new(Host::new(), 0, |cx, batch: &u64| {
///         if cx.iteration() == fails_at {
///             bail!("the power is out");
///         }
///         Ok(*cx.user += batch)
///     });
///     engine.attach(Checkpoint::in_dir(folder).every(10).keep_last(3))?;
///     engine.run(1..=100, Limit::epochs(1))?;
///     Ok::<_, firebox_core::Error>((engine.state().restored_from(), *engine.user()))
/// };
/// assert!(train(57).is_err());
/// assert_eq!(train(0)?, (Some(50), 5050));
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// What it has to say, such as where a run resumed, is a `tracing` event. In a program with no
/// subscriber it goes to standard error.
#[derive(Debug)]
pub struct Checkpoint {
    pub(super) storage: Storage,
    pub(super) cadence: Cadence,
    pub(super) ranking: Option<Ranking>,
    pub(super) saves_in_background: bool,
    /// `None` leaves signals to the program.
    pub(super) signal_timeouts: Option<Timeouts>,

    // The rest is about the current or the last call of `run`.
    pub(super) watchers: Option<(Watchdog, SignalGuard)>,
    pub(super) signal: Option<i32>,
    pub(super) name_check: NameCheck,
    /// The checkpoint that the engine has yet to accept, and whether to load the user's state from it.
    pub(super) selection: Option<(Selection, bool)>,
    /// On rank 0: the checkpoint that was restored, until the user has been told.
    pub(super) origin: Option<Saved>,
    /// The iteration at which the run finished or was terminated.
    pub(super) ended_at: Option<u64>,
}

impl Checkpoint {
    /// Keeps the checkpoints in `folder`, which is created if need be. Logs can share it, but no
    /// second run can.
    pub fn in_dir(folder: impl Into<PathBuf>) -> Self {
        Self {
            storage: Storage::new(folder.into()),
            cadence: Cadence::new(),
            ranking: None,
            saves_in_background: true,
            signal_timeouts: Some(Timeouts::default()),
            watchers: None,
            signal: None,
            name_check: NameCheck::default(),
            selection: None,
            origin: None,
            ended_at: None,
        }
    }

    /// Saves after every `iterations` iterations.
    #[must_use]
    pub fn every(self, iterations: u64) -> Self {
        self.on(ITERATION_COMPLETED.every(iterations))
    }

    /// Saves after every `updates` updates of the engine's learner.
    #[must_use]
    pub fn every_updates(self, updates: u64) -> Self {
        self.on(UPDATE_COMPLETED.every(updates))
    }

    /// Saves after every `epochs` epochs.
    #[must_use]
    pub fn every_epochs(self, epochs: u64) -> Self {
        self.on(EPOCH_COMPLETED.every(epochs))
    }

    /// Saves once `period` has passed since the last save, by the clock of rank 0.
    #[must_use]
    pub fn every_duration(mut self, period: Duration) -> Self {
        self.cadence.period = Some(period);
        self
    }

    /// Saves when `trigger` matches: at the end of that iteration or epoch, or else of the next.
    #[must_use]
    pub fn on(mut self, trigger: impl Into<Trigger>) -> Self {
        self.cadence.trigger = Some(self.cadence.trigger.unwrap_or_default() | trigger);
        self
    }

    /// Keeps the last `count` checkpoints instead of 2. Saves at one iteration count as one.
    #[must_use]
    pub fn keep_last(mut self, count: usize) -> Self {
        self.storage.keep_last = count;
        self
    }

    /// Also keeps milestones that thin out with age, so that `firebox replay` has not far to go.
    ///
    /// An iteration that lies `n` back is then at most `n / density` after a checkpoint, or as far as
    /// the saves are apart. That takes about `3 * density + 4` checkpoints for each tenfold of the saves.
    #[must_use]
    pub fn keep_milestones(mut self, density: u64) -> Self {
        self.storage.milestones = Some(density);
        self
    }

    /// Also keeps the `count` checkpoints with the highest value of `metric`, and saves whenever a
    /// new value is among them. The weights of the very best are `best.safetensors` in the folder.
    ///
    /// A name that no metric has is an error, which comes after the first validation or epoch, once
    /// that work is saved. A handler that first publishes `metric` later than that makes the name
    /// known with `Cx::remove_metric` on `STARTED`.
    #[must_use]
    pub fn keep_highest(self, count: usize, metric: impl Into<String>) -> Self {
        Self {
            ranking: Some(Ranking { count, metric: metric.into(), goal: Goal::Maximize }),
            ..self
        }
    }

    /// Like [`keep_highest`](Self::keep_highest), for a metric such as a loss. A run is ranked by
    /// one metric, so the later of the two calls holds.
    #[must_use]
    pub fn keep_lowest(self, count: usize, metric: impl Into<String>) -> Self {
        Self {
            ranking: Some(Ranking { count, metric: metric.into(), goal: Goal::Minimize }),
            ..self
        }
    }

    /// Leaves signals to the program.
    #[must_use]
    pub fn without_signals(self) -> Self {
        Self { signal_timeouts: None, ..self }
    }

    /// Ends the process, without another checkpoint, if after a signal the run stands still for
    /// `timeout`. The default is 10 seconds while it waits for a batch, and 60 otherwise.
    #[must_use]
    pub fn signal_timeout(self, timeout: Duration) -> Self {
        let timeouts = Timeouts { for_a_batch: timeout, for_other_work: timeout };
        Self { signal_timeouts: self.signal_timeouts.map(|_| timeouts), ..self }
    }

    /// Has the loop wait for each save. That spares the copy of the state which a save in the
    /// background holds while training goes on.
    #[must_use]
    pub fn without_background_saves(self) -> Self {
        Self { saves_in_background: false, ..self }
    }

    /// The number of the signal that reached any rank during the last call of `run`. A program that
    /// it stopped usually exits with 128 plus this number.
    pub fn signal(&self) -> Option<i32> {
        self.signal
    }

    /// The folder, if the checkpoints in it are ranked.
    #[doc(hidden)]
    pub fn folder_of_best(&self) -> Option<&Path> {
        self.ranking.as_ref().map(|_| self.storage.folder())
    }
}
