use std::time::{Duration, Instant};

use firebox_core::{Backend, Result, warning};
use firebox_engine::internal::row_extras;
use firebox_engine::{Attachment, Cx, Stage, Start};
use firebox_events::{ITERATION_COMPLETED, Trigger};

use super::growth::{Growth, Leak};
use crate::process::Gauge;

/// The first steps fill caches.
const WARM_UP: u64 = 4;
/// It looks after every step at first, and ever less often up to this.
const MOST_STEPS_APART: u64 = 100;
const MOST_TIME_APART: Duration = Duration::from_secs(1);

/// Adds the process's memory and CPU use to the rows that a [`Log`](super::Log) writes, and warns once if
/// memory keeps growing from step to step.
///
/// The values are `system/memory_mb`, `system/cpu_percent`, of which one busy core is 100, and where the
/// backend tells, `system/device_memory_mb`. They differ from run to run, so they are no metrics: they make no
/// row of their own, and nothing can be ranked by them. Each rank watches its own, and rank 0's are logged.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Engine, Limit};
/// use firebox_handlers::{Log, ResourceMonitor};
/// use firebox_loggers::{Loggers, MemoryLogger};
///
/// let loggers = Loggers::from(MemoryLogger::new());
/// let mut engine = Engine::new(Host::new(), (), |cx, &x: &f64| Ok(cx.set_metric("x", x)));
/// engine.attach(ResourceMonitor::new())?;
/// engine.attach(Log::to(&loggers).every(2))?;
/// engine.run([0.0; 4], Limit::epochs(1))?;
/// let memory = loggers[0].with(|log: &mut MemoryLogger| log.series("system/memory_mb"))?;
/// assert!(matches!(memory[..], [(2, 1.0..), (4, 1.0..)]));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct ResourceMonitor {
    gauge: Gauge,
    /// The steps that this process has seen.
    steps: u64,
    /// The step and the time of the last look.
    last_look: Option<(u64, Instant)>,
    /// From when the use of the CPU is counted, and the time that it had been used until then.
    cpu_since: Option<(Instant, Duration)>,
    /// For the process's memory and for the device's.
    growth: [Growth; 2],
    has_warned: bool,
}

impl ResourceMonitor {
    /// It looks at least once a second, and takes no time worth counting.
    pub fn new() -> Self {
        Self::default()
    }

    fn is_due(&self) -> bool {
        self.last_look.is_none_or(|(step, time)| {
            self.steps - step > (self.steps / 64).min(MOST_STEPS_APART - 1)
                || time.elapsed() >= MOST_TIME_APART
        })
    }

    /// Gives the share of the CPU since the last time that this was called.
    fn cpu_percent(&mut self, used: Duration) -> Option<f64> {
        let (since, before) = self.cpu_since.replace((Instant::now(), used))?;
        Some((100.0 * used.saturating_sub(before).div_duration_f64(since.elapsed())).round())
    }
}

impl<B: Backend, U, T, O> Attachment<B, U, T, O> for ResourceMonitor {
    fn name(&self) -> String {
        "monitor resources".into()
    }

    fn trigger(&self) -> Trigger {
        ITERATION_COMPLETED.into()
    }

    fn stage(&self) -> Stage {
        Stage::Measure
    }

    fn start(&mut self, _: &mut Cx<'_, B, U, T, O>, _: Start) -> Result<()> {
        self.cpu_since = self.gauge.read().map(|usage| (Instant::now(), usage.cpu_time));
        Ok(())
    }

    fn handle(&mut self, cx: &mut Cx<'_, B, U, T, O>) -> Result<()> {
        self.steps += 1;
        if !self.is_due() {
            return Ok(());
        }
        self.last_look = Some((self.steps, Instant::now()));
        let usage = self.gauge.read();
        let cpu_percent = usage.and_then(|usage| self.cpu_percent(usage.cpu_time));
        row_extras(cx).extend(cpu_percent.map(|percent| ("system/cpu_percent", percent)));

        let memories = [
            ("system/memory_mb", "the process's", usage.map(|usage| usage.memory)),
            ("system/device_memory_mb", "the device's", cx.backend().memory_in_use()),
        ];
        for ((name, whose, bytes), growth) in memories.into_iter().zip(&mut self.growth) {
            let Some(bytes) = bytes else { continue };
            row_extras(cx).insert(name, (bytes as f64 / 1e5).round() / 10.0);
            if self.steps > WARM_UP
                && !self.has_warned
                && let Some(leak) = growth.add(self.steps, bytes)
            {
                self.has_warned = true;
                warn_of(leak, whose, cx);
            }
        }
        Ok(())
    }
}

fn warn_of<B, U, T, O>(Leak { iterations, bytes }: Leak, whose: &str, cx: &Cx<'_, B, U, T, O>) {
    let (rank, ranks) = (cx.communicator().rank(), cx.communicator().size());
    let on_rank = if ranks > 1 { format!(" on rank {rank}") } else { String::new() };
    warning!(
        "{whose} memory keeps growing{on_rank}: by {:.0} MB in {iterations} iterations, up to iteration {}. \
         The usual cause is a kept tensor that holds its graph, such as the output of a forward pass \
         that no backward pass follows: keep `tensor.detach()`, or its value",
        bytes / 1e6,
        cx.iteration()
    );
}
