use std::time::{Duration, Instant};

use firebox_core::{Backend, Persist, Plain, Result};
use firebox_engine::internal::all_gather;
use firebox_engine::{Attachment, Cx, Stage, Start};
use firebox_events::{EPOCH_COMPLETED, ITERATION_COMPLETED, TERMINATE, Trigger};
use serde::{Deserialize, Serialize};

use super::triggers::DEFAULT_INTERVAL;
use crate::{VALIDATION_COMPLETED, VALIDATION_STARTED};

/// Publishes `throughput/iterations_per_second` and `throughput/samples_per_second`, for
/// [`Log`](super::Log).
///
/// Every 20 iterations and after each epoch, it waits for the device and publishes the rates since
/// the time before. Loading and handlers count as training; validations and pauses do not. Samples
/// are known if the data gives its batch sizes, and are those of all ranks.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::ThroughputMonitor;
///
/// let mut engine = Engine::new(Host::new(), (), |_, _: &u8| Ok(()));
/// engine.attach(ThroughputMonitor::new())?;
/// engine.run([1, 2, 3], Limit::epochs(1))?;
/// assert!(engine.state().metrics().scalar("throughput/iterations_per_second") > Some(0.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug)]
pub struct ThroughputMonitor {
    when: Trigger,
    window: Plain<Window>,
    counted_until: Instant,
}

/// The work since the rates were last published.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Window {
    iterations: u64,
    samples: u64,
    time: Duration,
}

impl ThroughputMonitor {
    /// Measures over the same stretches after which [`Log`](super::Log) logs by default.
    pub fn new() -> Self {
        Self { when: Trigger::never(), window: Plain::default(), counted_until: Instant::now() }
            .every(DEFAULT_INTERVAL)
    }

    /// Publishes every `iterations` iterations, and still after each epoch.
    #[must_use]
    pub fn every(self, iterations: u64) -> Self {
        Self { when: ITERATION_COMPLETED.every(iterations) | EPOCH_COMPLETED | TERMINATE, ..self }
    }

    fn publish<B, U, T, O>(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let Window { iterations, samples, time } = std::mem::take(&mut *self.window);
        // The ranks' shares differ where a batch is short.
        let samples: u64 = all_gather(cx.communicator(), "samples", &samples)?.into_iter().sum();
        // A coarse clock may not have moved.
        let rate = |count| count as f64 / time.max(Duration::from_nanos(1)).as_secs_f64();
        cx.set_metric("throughput/iterations_per_second", rate(iterations));
        if samples > 0 {
            cx.set_metric("throughput/samples_per_second", rate(samples));
        }
        Ok(())
    }
}

impl Default for ThroughputMonitor {
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for ThroughputMonitor {
    fn name(&self) -> String {
        "monitor throughput".into()
    }

    fn trigger(&self) -> Trigger {
        self.when.clone() | ITERATION_COMPLETED | VALIDATION_STARTED | VALIDATION_COMPLETED
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, start: Start) -> Result<()> {
        if start == Start::Fresh {
            self.window = Plain::default();
        }
        self.counted_until = Instant::now();
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        let event = cx.event();
        if event == Some(ITERATION_COMPLETED) {
            self.window.iterations += 1;
            self.window.samples += cx.batch_size().unwrap_or(0) as u64;
        }
        let is_due = self.window.iterations > 0 && cx.matches(&self.when);
        if is_due || event == Some(VALIDATION_STARTED) {
            cx.backend().sync()?;
        }
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        if event != Some(VALIDATION_COMPLETED) {
            self.window.time += self.counted_until - since;
        }
        if is_due {
            self.publish(cx)?;
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn Persist> {
        Some(&mut self.window)
    }
}
