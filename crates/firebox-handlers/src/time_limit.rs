use std::time::Duration;

use firebox_core::{Error, Persist, Result};
use firebox_engine::internal::Stopwatch;
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, Trigger};

use crate::abbreviate::Abbreviated;

/// Ends or pauses the run after the iteration or epoch in which its time runs out, on any rank.
///
/// ```
/// use std::time::Duration;
///
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit, Outcome};
/// use firebox_handlers::TimeLimit;
///
/// let mut engine = Engine::new(Host::new(), (), |_, _: &u64| Ok(()));
/// engine.attach(TimeLimit::stop_after(Duration::from_millis(5)))?;
/// assert_eq!(engine.run(0.., Limit::epochs(1))?, Outcome::Terminated);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug)]
pub struct TimeLimit {
    limit: Duration,
    pauses: bool,
    spent: Stopwatch,
}

impl TimeLimit {
    /// Ends the run for good once it has run for `limit` in all, across resumes. Time between a
    /// checkpoint and a kill is lost with the work, and is not counted.
    pub fn stop_after(limit: Duration) -> Self {
        Self { limit, pauses: false, spent: Stopwatch::default() }
    }

    /// Asks for a checkpoint and interrupts the run once this call of `run` has lasted `limit`, as
    /// a job with a wall time needs. The next call goes on from there, with as much time again.
    pub fn pause_after(limit: Duration) -> Self {
        Self { pauses: true, ..Self::stop_after(limit) }
    }

    /// The time that counts against the limit so far.
    pub fn spent(&self) -> Duration {
        self.spent.read()
    }
}

impl<B, U, T, O> Attachment<B, U, T, O> for TimeLimit {
    fn name(&self) -> String {
        if self.pauses { "time limit to pause" } else { "time limit" }.into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED | EPOCH_COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Decide
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        if self.pauses { None } else { Some(&mut self.spent) }
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        if self.pauses || start == Start::Fresh {
            self.spent = Stopwatch::default();
        }
        self.spent.start();
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        // A run with no iteration left should finish, with its last epoch's handlers.
        let is_over = cx.state().total_iterations().is_some_and(|total| cx.iteration() >= total);
        if is_over || cx.should_terminate() || self.spent() < self.limit {
            return Ok(());
        }
        if self.pauses {
            cx.request_snapshot();
            cx.interrupt();
        } else {
            cx.terminate_because(format!(
                "the time limit of {} is reached",
                Abbreviated(self.limit)
            ));
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        self.spent.stop();
        Ok(())
    }
}
