mod screen;
mod status;

use std::fmt;
use std::io::Write;
use std::time::{Duration, Instant};

use firebox_core::{Error, Result, warning};
use firebox_engine::{Attachment, Cx, Metrics, Outcome, Stage, Start};
use firebox_events::{
    COMPLETED, EPOCH_COMPLETED, INTERRUPT, ITERATION_COMPLETED, STARTED, TERMINATE, Trigger,
};

use self::screen::Screen;
use self::status::{Pace, Status};
use crate::abbreviate::Abbreviated;
use crate::{VALIDATION_COMPLETED, VALIDATION_STARTED};

/// Shows the position, the metrics, the rate and the time left on standard error, from rank 0.
///
/// A terminal gets a bar, and anything else a plain line every ten seconds. Both get a line that
/// stays after each epoch and each validation, and when the run stops or pauses. The metrics are
/// the single numbers published in the current epoch, and the device is read only to show them.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Progress;
///
/// let mut engine = Engine::new(Host::new(), (), |cx, x: &f64| Ok(cx.set_metric("loss", *x)));
/// engine.attach(Progress::new())?;
/// engine.run([0.5, 0.25], Limit::epochs(1))?; // epoch 1/1 done in 0.0s  loss 0.2500
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Progress {
    screen: Screen,
    interval: Option<Duration>,
    only: Option<Vec<String>>,
    /// `None` until this call of `run` has done an iteration.
    shown_at: Option<Instant>,
    pace: Pace,
    has_validated: bool,
    /// The chosen metrics that have had no value yet.
    unseen: Vec<String>,
}

impl Progress {
    /// Shows all metrics.
    pub fn new() -> Self {
        Self {
            screen: Screen::stderr(),
            interval: None,
            only: None,
            shown_at: None,
            pace: Pace::starting_at(0),
            has_validated: false,
            unseen: Vec::new(),
        }
    }

    /// Shows only these metrics, in this order. A name that no metric has by the end of an epoch is
    /// an error, unless its validation has yet to run.
    #[must_use]
    pub fn metrics(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names = Vec::from_iter(names.into_iter().map(Into::into));
        Self { unseen: names.clone(), only: Some(names), ..self }
    }

    /// Refreshes at most once in `interval`. The default is a quarter of a second for a bar, and ten
    /// seconds for lines.
    #[must_use]
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    /// Writes plain lines to `writer`. If that fails, the run goes on with one warning.
    #[must_use]
    pub fn lines_to(self, writer: impl Write + 'static) -> Self {
        Self { screen: Screen::lines(writer), ..self }
    }

    fn after_iteration<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let interval = self.interval.unwrap_or(self.screen.usual_interval());
        let has_validated = std::mem::take(&mut self.has_validated);
        if !has_validated && self.shown_at.is_some_and(|then| then.elapsed() < interval) {
            return Ok(());
        }
        let status = self.status(cx)?;
        if has_validated {
            self.screen.print(&status.to_string());
        } else {
            self.screen.show(&status);
        }
        // The first step compiles kernels and fills caches, so it says little about the others.
        if self.shown_at.replace(Instant::now()).is_none() {
            self.pace = Pace::starting_at(cx.iteration());
        }
        Ok(())
    }

    fn after_epoch<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.has_validated = false;
        let status = self.status(cx)?;
        // Of an epoch that was resumed, the engine has timed only a part.
        let state = cx.state();
        let began = state.iteration().saturating_sub(state.iteration_in_epoch());
        let time = state.epoch_time().filter(|_| state.restored_from() <= Some(began));
        let time = time.map(|time| format!(" in {}", Abbreviated(time))).unwrap_or_default();
        self.screen.print(&status.line(&format!("{} done{time}", status.epoch)));
        self.check_names(state.metrics())
    }

    /// For a validation before the first epoch or after the last.
    fn outside_epochs<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        if std::mem::take(&mut self.has_validated) {
            let status = self.status(cx)?.without_pace();
            self.screen.print(&status.line(&status.epoch));
        }
        Ok(())
    }

    fn check_names(&mut self, metrics: &Metrics) -> Result<()> {
        self.unseen.retain(|name| metrics.get(name).is_none());
        self.unseen.iter().try_for_each(|name| metrics.check_name(name))
    }

    fn at_stop<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>, how: &str) -> Result<()> {
        let place = format!("{how} at epoch {}, iteration {}", cx.epoch(), cx.iteration());
        let line = match cx.termination_reason() {
            Some(reason) => format!("{place}: {reason}"),
            None => self.status(cx)?.without_pace().line(&place),
        };
        self.screen.print(&line);
        Ok(())
    }

    fn status<B, U, T, O>(&self, cx: &mut Cx<'_, B, U, T, O>) -> Result<Status> {
        cx.metrics()?;
        Ok(Status::new(cx.state(), self.only.as_deref(), self.pace))
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self::new()
    }
}

impl<B, U, T, O> Attachment<B, U, T, O> for Progress {
    fn name(&self) -> String {
        "progress".into()
    }

    fn trigger(&self) -> Trigger {
        STARTED
            | ITERATION_COMPLETED
            | VALIDATION_STARTED
            | VALIDATION_COMPLETED
            | EPOCH_COMPLETED
            | TERMINATE
            | INTERRUPT
            | COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Report
    }

    fn start(&mut self, cx: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        self.pace = Pace::starting_at(cx.iteration());
        (self.shown_at, self.has_validated) = (None, false);
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let Some(event) = cx.event().filter(|_| cx.communicator().rank() == 0) else {
            return Ok(());
        };
        let state = cx.state();
        if event == ITERATION_COMPLETED {
            let ends_epoch = state.epoch_length() == Some(state.iteration_in_epoch());
            self.after_iteration(cx)?;
            // The epoch's handlers may print, and should find a clean line.
            if ends_epoch {
                self.screen.clear();
            }
        } else if event == VALIDATION_STARTED {
            self.screen.show_activity(&Status::new(state, Some(&[]), self.pace), "validating");
        } else if event == VALIDATION_COMPLETED {
            self.screen.clear();
            self.has_validated = true;
        } else if event == EPOCH_COMPLETED {
            self.after_epoch(cx)?;
        } else if event == STARTED || event == COMPLETED {
            self.outside_epochs(cx)?;
        } else if event == INTERRUPT {
            self.at_stop(cx, "paused")?;
        } else if state.max_epochs().is_none()
            && state.total_iterations() == Some(state.iteration())
        {
            self.at_stop(cx, "finished")?;
        } else {
            self.at_stop(cx, "stopped")?;
        }
        Ok(())
    }

    fn finish(
        &mut self,
        cx: &mut Cx<'_, B, U, T, O>,
        outcome: Result<Outcome, &Error>,
    ) -> Result<()> {
        self.screen.clear();
        // A run by iterations may never come to the end of an epoch.
        if matches!(outcome, Ok(Outcome::Finished))
            && cx.communicator().rank() == 0
            && let Err(unknown) = self.check_names(cx.state().metrics())
        {
            warning!("progress was not fully shown: {unknown}");
        }
        Ok(())
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress")
            .field("interval", &self.interval)
            .field("metrics", &self.only)
            .finish_non_exhaustive()
    }
}
