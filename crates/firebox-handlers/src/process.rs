//! What this process takes of the machine.

use std::time::Duration;

use cpu_time::ProcessTime;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// The bytes in main memory.
    pub(crate) memory: u64,
    /// Of all threads, since the process began.
    pub(crate) cpu_time: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Gauge(System);

impl Gauge {
    /// `None` on a system that does not tell.
    pub(crate) fn read(&mut self) -> Option<Usage> {
        let id = sysinfo::get_current_pid().ok()?;
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        self.0.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        let process = self.0.process(id)?;
        // The figure of `sysinfo` goes in ticks of 10 ms, longer than many a step.
        let cpu_time = ProcessTime::try_now().ok()?.as_duration();
        Some(Usage { memory: process.memory(), cpu_time })
    }
}
