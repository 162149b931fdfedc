use std::time::Duration;

use firebox_core::{Backend, Error, Persist, Plain, Result, persist_fields};
use firebox_engine::internal::Stopwatch;
use firebox_engine::{Attachment, Cx, Outcome, Stage, Start};
use firebox_events::{
    EPOCH_COMPLETED, EPOCH_STARTED, GET_BATCH_COMPLETED, GET_BATCH_STARTED, ITERATION_COMPLETED,
    ITERATION_STARTED, STARTED, Trigger,
};

/// Times the laps between two events, and publishes each in seconds as `time/<name>`.
///
/// A lap includes the handlers of its first event, but not those of its last. Pauses are left out,
/// and a resumed run goes on with the totals and the lap that it had. Each rank times itself.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::Timer;
///
/// let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
/// let timer = engine.attach(Timer::step())?;
/// engine.run([1, 2, 3], Limit::epochs(2))?;
/// assert_eq!(engine.attachment(timer).unwrap().laps(), 6);
/// assert!(engine.state().metrics().scalar("time/step").is_some());
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Timer {
    metric: String,
    from: Trigger,
    to: Trigger,
    syncs: bool,
    times: Times,
}

#[derive(Debug, Default)]
struct Times {
    laps: u64,
    total: Plain<Duration>,
    is_in_lap: bool,
    lap: Stopwatch,
}

persist_fields!(Times { laps, total, is_in_lap, lap });

impl Timer {
    /// Times each lap from `from` to `to`. An event that matches both ends one and begins the next.
    pub fn between(name: &str, from: impl Into<Trigger>, to: impl Into<Trigger>) -> Self {
        let (metric, from, to) = (format!("time/{name}"), from.into(), to.into());
        Self { metric, from, to, syncs: false, times: Times::default() }
    }

    /// Times each step, as `time/step`.
    pub fn step() -> Self {
        Self::between("step", ITERATION_STARTED, ITERATION_COMPLETED)
    }

    /// Times the wait for each batch, as `time/data`.
    pub fn data() -> Self {
        Self::between("data", GET_BATCH_STARTED, GET_BATCH_COMPLETED)
    }

    /// Times each epoch, without the validation at its end, as `time/epoch`.
    pub fn epoch() -> Self {
        Self::between("epoch", EPOCH_STARTED, EPOCH_COMPLETED)
    }

    /// Waits for the device at both ends of a lap. That slows a GPU down, but without it a lap may
    /// hold only the time to queue the work.
    #[must_use]
    pub fn synced(self) -> Self {
        Self { syncs: true, ..self }
    }

    /// How many laps have ended.
    pub fn laps(&self) -> u64 {
        self.times.laps
    }

    /// The time of all laps that have ended.
    pub fn total(&self) -> Duration {
        *self.times.total
    }

    /// The mean time of a lap, once one has ended.
    pub fn mean(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.total().as_secs_f64() / self.laps() as f64).ok()
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for Timer {
    fn name(&self) -> String {
        self.metric.clone()
    }

    fn trigger(&self) -> Trigger {
        self.from.clone() | self.to.clone()
    }

    fn stage(&self) -> Stage {
        Stage::Observe
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.times)
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        if start == Start::Fresh {
            self.times = Times::default();
        }
        self.times.lap.start();
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let times = &mut self.times;
        // A resumed run fires this again.
        if cx.event() == Some(STARTED) && times.is_in_lap {
            return Ok(());
        }
        if self.syncs {
            cx.backend().sync()?;
        }
        if cx.matches(&self.to) && std::mem::take(&mut times.is_in_lap) {
            let lap = times.lap.read();
            times.laps += 1;
            *times.total = times.total.saturating_add(lap);
            cx.set_metric(&self.metric, lap.as_secs_f64());
        }
        if cx.matches(&self.from) {
            (times.is_in_lap, times.lap) = (true, Stopwatch::started());
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Cx<'_, B, U, T, O>, _: Result<Outcome, &Error>) -> Result<()> {
        self.times.lap.stop();
        Ok(())
    }
}
